/* ARM's rules come from reader.h. */
#include "collector/unwind/code_rules.h"

#include "collector/unwind/arm/landmarks.h"
#include "collector/unwind/arm/module.h"
#include "collector/unwind/unwinder_rules.h"

/* With no frame records to follow, this rule ends a walk, unless that is at the root. */
static const struct rule no_rule = {.kind = RULE_FRAME_POINTER};

static uint8_t known_kind(const struct unwinder *unwinder, uint64_t address)
{
    return rule_cache_find(unwinder->space.rules.cache, address)->kind;
}

static void teach(const struct placed_module *placed, uint64_t address, const struct rule *rule)
{
    const uint8_t known = known_kind(placed->unwinder, address);
    if (known == RULE_UNKNOWN || known == no_rule.kind)
        unwinder_share(placed->unwinder, placed->placement, address, address + 1, rule);
}

/* The bytes between are left unknown, so that a word that is no return address never has a rule. */
static void receive(void *context, const struct arm_learned *learned)
{
    teach(context, learned->address, &learned->rule);
    if (learned->return_address != 0)
        teach(context, call_address(learned->return_address), &learned->rule);
}

static struct rule read_rule(struct unwinder *unwinder, const struct placement *placement,
                             uint64_t address, bool interrupted)
{
    if (unwinder->instructions_left == 0)
        return (struct rule){.kind = RULE_UNTABLED};
    CLEANUP(placed_module_close) struct placed_module placed;
    placed_module_open(&placed, unwinder, placement, address);
    placed.module.receive = receive;
    const uint32_t next = (uint32_t)resume_address(address, interrupted);
    const struct rule rule = interrupted ? arm_read_at_instruction(&placed.module, next)
                                         : arm_read_at_return(&placed.module, next);
    teach(&placed, address, rule.kind == RULE_UNKNOWN ? &no_rule : &rule);
    return rule.kind == RULE_UNKNOWN ? no_rule : rule;
}

static uint64_t add_mode(struct unwinder *unwinder, const struct placement *placement,
                         uint64_t address)
{
    if (address % 4 != 0 || (!placement->gone && known_kind(unwinder, address | 1) != RULE_UNKNOWN))
        return address | 1;
    if (!placement->gone && known_kind(unwinder, address) != RULE_UNKNOWN)
        return address;
    struct placed_module placed;
    placed_module_open(&placed, unwinder, placement, address);
    uint32_t found = (uint32_t)address;
    if (arm_read_mode(&placed.module, &found))
        return found;
    unwinder_teach(unwinder, placement, address, address + 1, &no_rule);
    return address;
}

static const struct code_rules code_rules = {read_rule, add_mode};
const struct code_rules *const arch_code_rules = &code_rules;

bool arch_is_signal_return(const uint8_t code[CODE_WINDOW_BYTES])
{
    return arm_signal_return(code) != ARM_NO_SIGRETURN;
}

bool arch_infer_rule(const struct code *code, uint64_t address, bool interrupted, struct rule *rule)
{
    (void)code, (void)address, (void)interrupted, (void)rule;
    return false;
}
