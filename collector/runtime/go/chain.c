/* A perf event copies only the stack that the thread is on. But the kernel also follows the frame
 * pointer, wherever it leads, and Go keeps one. That chain is believed where it has come to the
 * walk's own frame pointer, and for as long as each function in it has a frame. */
#include "collector/runtime/go/module.h"

enum { WORD = sizeof(uint64_t) };

/* The index in the chain of the return address that is beside a frame record, or 0. */
static uint32_t find_in_chain(const struct raw_stack *stack, uint64_t record)
{
    uint64_t next = stack->cursor.registers.values[REGISTER_FP];
    for (uint32_t i = 1; i < stack->chain_count; i++) {
        if (next == record)
            return i;
        if (!stack_copies_read(stack->copies, next, &next))
            break;
    }
    return 0;
}

/* If a call back into Go has moved the goroutine's stack, the frame pointer that C has is stale. */
static bool is_on_goroutine_stack(const struct go_code *code, const struct raw_stack *stack,
                                  uint64_t slot, uint64_t record)
{
    uint64_t depth, goroutine, bounds[2];
    return stack_copies_read(stack->copies, slot, &depth) &&
           stack_copies_read(stack->copies, slot + WORD, &goroutine) &&
           process_read(code->unwinder->space.memory, goroutine, bounds, sizeof bounds) ==
               sizeof bounds &&
           record < bounds[1] && bounds[1] - record <= depth;
}

static bool leads_on(const struct go_code *code, const struct raw_stack *stack,
                     const struct cursor *cursor, const struct rule *rule)
{
    const uint64_t sp = cursor->registers.values[REGISTER_SP];
    const uint64_t record = cursor->registers.values[REGISTER_FP];
    if (rule->kind == RULE_SWITCH_BY_DEPTH)
        return is_on_goroutine_stack(code, stack, sp + (uint64_t)rule->extra_offset, record);
    return rule->kind == RULE_SWITCH ||
           (rule->kind == RULE_FRAME && rule->fp_offset != SAVED_UNCHANGED &&
            record == sp + (uint64_t)rule->frame_offset + (uint64_t)rule->fp_offset);
}

static bool is_go_code(const struct go_code *code, uint64_t address)
{
    const struct go_table *const table = &code->module->table;
    return address - code->placement->bias - table->text < table->text_limit - table->text &&
           address >= code->placement->start && address < code->placement->limit;
}

static int add_frames(const struct go_code *code, const struct raw_stack *stack, struct walk *walk,
                      uint32_t first)
{
    bool interrupted = false;
    walk->cursor.registers.values[REGISTER_SP] = 0;
    for (uint32_t i = first; i < stack->chain_count && walk->count < STACK_FRAMES_MAX; i++) {
        const uint64_t address = stack->chain[i] - !interrupted;
        if (!is_go_code(code, address))
            return MARKER_OTHER_STACK;
        const struct rule rule = unwinder_rule(code->unwinder, code->placement, address, true);
        walk_add(walk, address);
        if (rule.kind == RULE_ROOT)
            return WALK_ROOT;
        interrupted = rule.kind == RULE_INJECTED;
        if ((rule.kind != RULE_FRAME && rule.kind != RULE_INJECTED && rule.kind != RULE_SWITCH) ||
            rule.fp_offset == SAVED_UNCHANGED)
            return MARKER_OTHER_STACK;
    }
    return MARKER_TRUNCATED;
}

int go_follow_chain(const struct go_code *code, const struct raw_stack *stack, struct walk *walk,
                    int end)
{
    const uint64_t address = cursor_address(&walk->cursor);
    if (walk->addresses[walk->count - 1] != address || walk->count + 1 >= STACK_FRAMES_MAX ||
        !is_go_code(code, address))
        return end;
    const struct rule rule = unwinder_rule(code->unwinder, code->placement, address, true);
    const uint32_t first = find_in_chain(stack, walk->cursor.registers.values[REGISTER_FP]);
    if (first == 0 || !leads_on(code, stack, &walk->cursor, &rule))
        return end;
    if (rule.kind == RULE_SWITCH_BY_DEPTH && rule.fp_offset == SAVED_UNCHANGED) {
        const uint64_t caller = go_find_skipped_caller(code, 0, address, stack->chain[first] - 1);
        if (caller == 0)
            return end;
        walk_add(walk, caller);
    }
    return add_frames(code, stack, walk, first);
}
