/* Recovers the frame pointer of a sleeping thread, for the first frame that needs it.
 *
 * It points at a frame record: the caller's frame pointer and a return address. The function's
 * prologue says how far above the stack pointer that is, unless the frame has grown since. Its
 * unused variables may hold the records of calls long past, so each candidate is also judged by
 * the call that its return address follows. */
#include "collector/unwind/function_range.h"
#include "collector/unwind/link_register.h"
#include "collector/unwind/sleeper_arch.h"
#include "collector/unwind/sleeper_private.h"
#include "collector/unwind/unwinder_rules.h"

enum {
    WORD = sizeof(uintptr_t),
    PROLOGUE_DISTANCE_MAX = 1024, /* a function may test a few things before it makes its frame */
    SEARCH_BYTES_MAX = 256 << 10,
    TRIAL_WALKS_MAX = 16,
};

/* Worst first. "Elsewhere" may be a function that ends by jumping to this one. */
enum evidence {
    NO_RECORD,
    CALLS_ELSEWHERE,
    CALLS_UNKNOWN,
    IN_PLACE_CALLS_ELSEWHERE,
    CONCLUSIVE, /* it calls this function, or is where the prologue says and may */
};

struct search {
    struct copy_walk at; /* the frame that needs it */
    uint64_t function;   /* its first address, or 0 */
    uint64_t expected;   /* where the prologue puts the record, or 0 */
};

/* The rules change over to the frame pointer just after it is set. A function's cold part has them
 * from its first byte, and no prologue. */
static uint64_t expected_record(const struct search *search)
{
    const struct copy_walk *const at = &search->at;
    uint8_t code[PROLOGUE_BYTES];
    if (at->rule.kind != RULE_FRAME || search->function == 0)
        return 0;
    for (uint64_t i = 0; i < PROLOGUE_DISTANCE_MAX; i++) {
        const struct rule rule =
            unwinder_rule(at->unwinder, at->placement, search->function + i, true);
        if (rule.kind != RULE_FRAME)
            break;
        if (rule.base != REGISTER_FP)
            continue;
        if (i == 0 ||
            !unwinder_read(at->unwinder, at->placement, search->function + i, code, sizeof code))
            break;
        return at->walk.cursor.registers.values[REGISTER_SP] + arch_frame_size(code);
    }
    return 0;
}

static bool read_code(const struct copy_walk *at, uint64_t address, uint8_t *code, size_t size)
{
    const struct placement *const placement =
        address_space_find(&at->unwinder->space, address, at->stack->generation);
    return placement && unwinder_read(at->unwinder, placement, address, code, size);
}

static enum evidence judge(struct search *search, uint64_t record)
{
    const bool in_place = record == search->expected;
    uint8_t code[CODE_WINDOW_BYTES];
    uint64_t address, target = 0;
    if (!stack_view_read(&search->at.view, record + WORD, &address))
        return NO_RECORD;
    address = arch_code_address(address);
    if (!read_code(&search->at, address - CALL_BYTES, code, CALL_BYTES))
        return NO_RECORD;
    /* A signal handler, or the function of a new context, was never called. */
    if (!arch_ends_in_call(code, address, &target) && !in_place &&
        !(read_code(&search->at, address, code, sizeof code) && arch_is_signal_return(code)))
        return NO_RECORD;
    if (target != 0 && target == search->function)
        return CONCLUSIVE;
    if (target != 0 && search->function != 0 && read_code(&search->at, target, code, sizeof code) &&
        !arch_is_stub(code))
        return in_place ? IN_PLACE_CALLS_ELSEWHERE : CALLS_ELSEWHERE;
    return in_place ? CONCLUSIVE : CALLS_UNKNOWN;
}

static bool leads_to_root(const struct copy_walk *at, uint64_t record)
{
    struct copy_walk trial;
    copy_walk_begin(&trial, at->unwinder, at->stack, &at->walk.cursor);
    trial.walk.cursor.registers.values[REGISTER_FP] = record;
    int end = WALK_ON;
    while (end == WALK_ON && copy_walk_find_rule(&trial))
        end = copy_walk_step(&trial);
    return end == WALK_ROOT || end == MARKER_TRUNCATED;
}

static uint64_t find_record(struct search *search)
{
    const uint64_t sp = search->at.walk.cursor.registers.values[REGISTER_SP];
    const uint64_t first = ROUND_UP(MAXIMUM(sp, search->expected), WORD);
    enum evidence best = NO_RECORD;
    uint64_t found = 0, word;
    int trials = 0;
    for (uint64_t record = first; record < first + SEARCH_BYTES_MAX &&
                                  stack_view_read(&search->at.view, record + WORD, &word);
         record += WORD) {
        const enum evidence evidence = judge(search, record);
        if (evidence == CONCLUSIVE)
            return record;
        if (evidence > best &&
            (evidence == IN_PLACE_CALLS_ELSEWHERE ||
             (trials++ < TRIAL_WALKS_MAX && leads_to_root(&search->at, record)))) {
            best = evidence;
            found = record;
        }
        /* With no function to look for, nothing further up can be better. */
        if (found != 0 && search->function == 0)
            break;
    }
    return found;
}

static bool needs_frame_pointer(const struct rule *rule)
{
    return rule->kind == RULE_FRAME_POINTER ||
           (rule->kind == RULE_FRAME && rule->base == REGISTER_FP);
}

/* Stops at the first frame that needs the frame pointer while no callee has saved it. Returns
 * WALK_MISS there, WALK_ON if it has been restored, or else how the walk ended. */
static int walk_to_need(struct copy_walk *at)
{
    while (at->walk.cursor.registers.values[REGISTER_FP] == 0) {
        if (!copy_walk_find_rule(at))
            return MARKER_UNKNOWN_CODE;
        if (at->rule.kind == RULE_SIGNAL)
            return WALK_ON;
        if (needs_frame_pointer(&at->rule))
            return WALK_MISS;
        const struct cursor before = at->walk.cursor;
        const int end = copy_walk_step(at);
        if (end != WALK_ON && end != WALK_ROOT && at->rule.kind >= RULE_IRREGULAR) {
            at->walk.cursor = before;
            return WALK_MISS;
        }
        if (end != WALK_ON)
            return end;
    }
    return WALK_ON;
}

static void recover_link(struct copy_walk *at, struct unwinder *unwinder, struct raw_stack *stack)
{
    copy_walk_begin(at, unwinder, stack, &stack->cursor);
    if (stack->cursor.registers.values[REGISTER_LINK] == 0 && copy_walk_find_rule(at) &&
        at->rule.kind == RULE_FRAME && at->rule.return_offset == SAVED_UNCHANGED)
        arch_recover_link(at, &stack->cursor.registers);
}

void sleeper_recover(struct unwinder *unwinder, struct raw_stack *stack)
{
    struct search search;
    unwinder_refresh(unwinder);
    unwinder_complete_pc(unwinder, stack);
    recover_link(&search.at, unwinder, stack);
    copy_walk_begin(&search.at, unwinder, stack, &stack->cursor);
    int end = walk_to_need(&search.at);
    if (end == MARKER_UNKNOWN_CODE) {
        sleeper_meet_new_code(unwinder, stack);
        copy_walk_begin(&search.at, unwinder, stack, &stack->cursor);
        end = walk_to_need(&search.at);
    }
    if (end != WALK_MISS || !HAS_FRAME_RECORDS)
        return;
    const uint64_t address = cursor_address(&search.at.walk.cursor);
    search.function = unwinder_tabled_function(unwinder, search.at.placement, address);
    search.expected = expected_record(&search);
    if (search.function == 0)
        search.function = function_symbol_find(unwinder, search.at.placement, address, NULL).start;
    stack->cursor.registers.values[REGISTER_FP] = find_record(&search);
}
