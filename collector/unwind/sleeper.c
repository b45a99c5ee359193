/* Walking the copy of a stack that stood still, one frame at a time. */
#include "collector/unwind/sleeper_private.h"

#include "collector/unwind/sleeper_arch.h"
#include "collector/unwind/unwinder_rules.h"

struct raw_stack sleeper_from_wait(const struct task_wait *wait)
{
    struct raw_stack stack = {.end = WALK_MISS, .cursor.interrupted = true};
    arch_wait_registers(wait, &stack.cursor.registers);
    return stack;
}

static bool move_view(struct stack_view *view, uint64_t address)
{
    const struct raw_stack *const stack = ((const struct copy_walk *)view)->stack;
    for (size_t i = 0; i < STACK_COPIES_MAX; i++) {
        const struct stack_copy *const copy = &stack->copies[i];
        if (address - copy->start < copy->size) {
            *view = (struct stack_view){copy->start, copy->size, copy->bytes, .move = move_view};
            return true;
        }
    }
    return false;
}

void copy_walk_begin(struct copy_walk *walk, struct unwinder *unwinder,
                     const struct raw_stack *stack, const struct cursor *cursor)
{
    walk->view = (struct stack_view){.move = move_view};
    unwinder_begin_walk(unwinder);
    walk->unwinder = unwinder;
    walk->stack = stack;
    walk->walk = (struct walk){.cursor = *cursor, .stack = &walk->view, .addresses = walk->scratch};
}

bool copy_walk_find_rule(struct copy_walk *walk)
{
    const struct cursor *const cursor = &walk->walk.cursor;
    const uint64_t address = cursor_address(cursor);
    walk->placement = address_space_find(&walk->unwinder->space, address, walk->stack->generation);
    if (walk->placement)
        walk->rule = unwinder_rule(walk->unwinder, walk->placement, address, cursor->interrupted);
    return walk->placement;
}

int copy_walk_step(struct copy_walk *walk)
{
    return unwinder_step(walk->unwinder, walk->placement, &walk->rule, walk->stack->generation,
                         &walk->walk);
}

/* Code that was mapped without the loader is unknown until unwinder_finish has met it. */
void sleeper_meet_new_code(struct unwinder *unwinder, const struct raw_stack *stack)
{
    frame_t frames[STACK_FRAMES_MAX + 1];
    const struct counters before = *unwinder->counters;
    unwinder_finish(unwinder, stack, frames);
    *unwinder->counters = before;
}

int sleeper_walk(struct unwinder *unwinder, const struct raw_stack *stack,
                 uint64_t addresses[STACK_FRAMES_MAX], uint32_t *count)
{
    struct copy_walk walk;
    sleeper_meet_new_code(unwinder, stack);
    copy_walk_begin(&walk, unwinder, stack, &stack->cursor);
    int end = WALK_ON;
    for (*count = 0; end == WALK_ON; end = copy_walk_step(&walk)) {
        if (*count == STACK_FRAMES_MAX)
            return MARKER_TRUNCATED;
        if (!copy_walk_find_rule(&walk))
            return MARKER_UNKNOWN_CODE;
        addresses[(*count)++] = walk.walk.cursor.registers.values[REGISTER_PC];
    }
    return end;
}
