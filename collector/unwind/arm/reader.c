/* Each way of finding a rule is a supposition, which a survey then holds against the code. They are
 * tried from the surest down. */
#include "collector/unwind/arm/reader.h"

#include "collector/base/buffer.h"
#include "collector/unwind/arm/exits.h"
#include "collector/unwind/arm/landmarks.h"
#include "collector/unwind/arm/survey.h"

enum {
    HALFWORD = 2,
    WORD = 4,
    PROLOGUE_DISTANCE_MAX = 256 << 10,
    PROLOGUES_MAX = 12,
    SIGINFO_BYTES = 128,
};

static const struct rule unknown;

struct inquiry {
    struct arm_module *module;
    struct arm_survey *survey;
    uint32_t address;
    struct rule rule;
    /* A prologue that leads to the address, in a function that was not seen to return; or 0. */
    uint32_t unproven;
    bool may_be_in_frame; /* some function before it has code that was not reached */
    bool is_proven;       /* by a return from a function whose prologue leads there */
};

static struct exidx_entry find_entry(const struct arm_module *module, uint32_t address)
{
    struct exidx_entry entry = {0};
    exidx_find(&module->exidx, address & ~1U, &entry);
    return entry;
}

static struct rule dwarf_rule(const struct arm_module *module, uint32_t address)
{
    return module->dwarf_rule ? module->dwarf_rule(module->context, address & ~1U) : unknown;
}

static struct arm_function find_symbol(const struct arm_module *module, uint32_t address)
{
    return module->symbol ? module->symbol(module->context, address & ~1U)
                          : (struct arm_function){0};
}

static struct rule rule_at_call(void *context, uint32_t return_address)
{
    return find_entry(context, return_address - HALFWORD).rule;
}

static bool reaches(struct inquiry *inquiry)
{
    struct arm_survey *const survey = inquiry->survey;
    return arm_survey_rule(survey, arm_paths_find(&survey->paths, inquiry->address),
                           &inquiry->rule);
}

static void give_rules(const struct arm_module *module, const struct arm_survey *survey)
{
    for (uint32_t i = 0; module->receive && i < survey->paths.visit_count; i++) {
        const struct arm_visit *const visit = &survey->paths.visits[i];
        struct arm_learned learned = {visit->address,
                                      visit->is_call ? visit->address + visit->length : 0, unknown};
        if (arm_survey_rule(survey, visit, &learned.rule))
            module->receive(module->context, &learned);
    }
}

/* Whether a push that led nowhere is only a part of the function that was surveyed. */
static bool is_explained(struct arm_survey *survey, uint32_t push)
{
    return push < survey->findings.frame_end || arm_paths_is_data(&survey->paths, push);
}

/* The nearest push may be one in the middle of the function, or none at all. */
static bool by_prologue(struct inquiry *inquiry)
{
    struct arm_text *const text = &inquiry->module->text;
    struct arm_survey *const survey = inquiry->survey;
    const uint32_t lowest =
        inquiry->address - MINIMUM(inquiry->address - text->start, (uint32_t)PROLOGUE_DISTANCE_MAX);
    uint32_t at = inquiry->address, refuted[PROLOGUES_MAX], refuted_count = 0;
    for (int i = 0; i < PROLOGUES_MAX; i++, at -= arm_is_thumb(at) ? HALFWORD : WORD) {
        at = arm_prologue_before(text, at, lowest);
        if (at == 0)
            break;
        if (!arm_survey_run(survey, at, NULL, 0)) {
            refuted[refuted_count++] = at;
            continue;
        }
        inquiry->may_be_in_frame |= survey->may_jump_unseen;
        if (survey->findings.leaves) {
            while (refuted_count > 0)
                inquiry->may_be_in_frame |= !is_explained(survey, refuted[--refuted_count]);
            return inquiry->is_proven = reaches(inquiry);
        }
        if (survey->findings.calls && reaches(inquiry))
            inquiry->unproven = at;
    }
    inquiry->may_be_in_frame |= at != 0 || lowest != text->start || refuted_count > 0;
    return false;
}

static bool by_caller(struct inquiry *inquiry, const struct arm_caller *caller)
{
    return !arm_is_in_conditional_epilogue(&inquiry->module->text, inquiry->address) &&
           arm_survey_run(inquiry->survey, inquiry->address, caller, 0) && reaches(inquiry);
}

static bool by_entry(struct inquiry *inquiry, uint32_t entry, uint32_t limit)
{
    return entry != 0 &&
           arm_survey_run(inquiry->survey, entry | arm_is_thumb(inquiry->address), NULL, limit) &&
           reaches(inquiry);
}

/* For a function that never returns. */
static bool by_any_entry(struct inquiry *inquiry)
{
    const struct arm_function symbol = find_symbol(inquiry->module, inquiry->address);
    if (symbol.start != 0 && by_entry(inquiry, symbol.start, symbol.limit))
        return true;
    return by_entry(inquiry, inquiry->unproven, 0) ||
           (symbol.start == 0 &&
            by_entry(inquiry, arm_called_before(&inquiry->module->text, inquiry->address), 0) &&
            !inquiry->survey->findings.jumps_unseen);
}

/* On success, the survey is the one that gave the rule. */
static bool read_code(struct inquiry *inquiry)
{
    if (by_prologue(inquiry))
        return true;
    const struct arm_tables tables = {rule_at_call, inquiry->module};
    struct arm_caller caller;
    const enum arm_exit exit =
        arm_find_exit(&inquiry->survey->paths, inquiry->address, &tables, &caller);
    /* From a function that never returns, a path may have run into the next. */
    const bool is_sure = exit == ARM_EXIT_SURE && (caller.pc.is_loaded || inquiry->unproven == 0);
    return (is_sure && by_caller(inquiry, &caller)) || by_any_entry(inquiry) ||
           (exit == ARM_EXIT_UNSURE && !inquiry->may_be_in_frame && by_caller(inquiry, &caller));
}

/* The stub may be interrupted at its second instruction, with the stack as it was. */
static struct rule signal_rule(struct arm_text *text, uint32_t address, uint32_t reach)
{
    for (uint32_t back = 0; back <= reach; back += HALFWORD) {
        const enum arm_signal_return stub =
            arm_signal_return(arm_text_bytes(text, (address & ~1U) - back));
        if (stub != ARM_NO_SIGRETURN &&
            (back < WORD || arm_text_halfword(text, address - HALFWORD) != 0xdf00))
            return (struct rule){.kind = RULE_SIGNAL,
                                 .frame_offset = stub == ARM_RT_SIGRETURN ? SIGINFO_BYTES : 0};
    }
    return unknown;
}

/* An entry of .ARM.exidx with no frame at all holds throughout its function. */
static struct rule read_tables(const struct arm_module *module, uint32_t address, bool is_call)
{
    static const struct rule leaf = {.kind = RULE_FRAME, .base = ARM_SP};
    const struct rule rule = find_entry(module, address).rule;
    const bool holds = is_call ? rule.return_offset != SAVED_UNCHANGED : rule_equal(&rule, &leaf);
    return holds ? rule : dwarf_rule(module, address);
}

static void free_survey(struct arm_survey *const *survey)
{
    if (*survey)
        pages_free(*survey, sizeof **survey);
}

static struct arm_survey *new_survey(struct arm_module *module)
{
    struct arm_survey *const survey = pages_allocate(sizeof *survey);
    if (survey)
        survey->paths.text = &module->text;
    return survey;
}

struct rule arm_read_at_instruction(struct arm_module *module, uint32_t address)
{
    struct arm_text *const text = &module->text;
    const struct rule signal = signal_rule(text, address, WORD);
    if (address < text->start || address >= text->limit || signal.kind != RULE_UNKNOWN)
        return signal;
    if (arm_is_outermost(text, address))
        return (struct rule){.kind = RULE_ROOT};
    CLEANUP(free_survey) struct arm_survey *const survey = new_survey(module);
    struct inquiry inquiry = {module, survey, .address = address};
    if (survey && read_code(&inquiry)) {
        give_rules(module, survey);
        return inquiry.rule;
    }
    struct arm_instruction instruction;
    arm_text_peek(text, address, &instruction);
    return instruction.flow == ARM_UNDEFINED || arm_is_in_conditional_epilogue(text, address)
               ? unknown
               : read_tables(module, address, instruction.flow == ARM_CALL);
}

/* An address that follows no call was planted, by the kernel or as a fiber's root. */
struct rule arm_read_at_return(struct arm_module *module, uint32_t return_address)
{
    struct arm_instruction instruction;
    const struct rule signal = signal_rule(&module->text, return_address, 0);
    const uint32_t call = arm_call_before(&module->text, return_address, &instruction);
    if (signal.kind != RULE_UNKNOWN)
        return signal;
    if (call != 0)
        return arm_read_at_instruction(module, call);
    const uint32_t code = return_address & ~1U;
    return arm_is_context_end(&module->text, return_address) ||
                   (code != 0 && find_symbol(module, code).start == code)
               ? (struct rule){.kind = RULE_ENTRY}
               : unknown;
}

void arm_read_function(struct arm_module *module, uint32_t entry)
{
    CLEANUP(free_survey) struct arm_survey *const survey = new_survey(module);
    if (survey && arm_survey_run(survey, entry, NULL, 0))
        give_rules(module, survey);
}

/* In the wrong mode, code seldom gives a rule, and hardly ever a whole function. */
bool arm_read_mode(struct arm_module *module, uint32_t *address)
{
    if (*address % WORD != 0) {
        *address |= 1;
        return true;
    }
    CLEANUP(free_survey) struct arm_survey *const survey = new_survey(module);
    const struct arm_look look = arm_look_at(&module->text, *address);
    const uint32_t guess = *address | look.is_thumb;
    struct inquiry likely = {module, survey, .address = guess};
    struct inquiry other = {module, survey, .address = guess ^ 1};
    const bool likely_reads = survey && read_code(&likely);
    const bool other_reads = survey && !likely.is_proven && read_code(&other);
    *address = other.is_proven ? other.address : guess;
    if (!other_reads || other.is_proven ||
        (likely_reads && (look.is_clear || rule_equal(&likely.rule, &other.rule))))
        return true;
    /* Last, since finding one is slow, and assembly may change its mode midway. */
    const struct arm_function symbol = find_symbol(module, guess);
    *address = (guess & ~1U) | symbol.is_thumb;
    return symbol.start != 0;
}
