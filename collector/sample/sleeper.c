/* Copying a stack that stands still, and walking the copy. */
#include "collector/sample/sleeper_private.h"

#include "collector/sample/sleeper_arch.h"
#include "collector/unwind/unwinder_rules.h"

#include <string.h>

enum {
    WORD = sizeof(uint64_t),
    SIGNAL_FRAME_BYTES_MIN = 896, /* a context, a siginfo and the floating-point registers */
    OWN_COPY_BYTES_MAX = 512 << 10,
    OTHER_COPY_BYTES_MAX = SLEEPER_COPY_BYTES - OWN_COPY_BYTES_MAX,
};

struct raw_stack sleeper_from_wait(const struct task_wait *wait)
{
    struct raw_stack stack = {.end = WALK_MISS, .cursor.interrupted = true};
    arch_wait_registers(wait, &stack.cursor.registers);
    return stack;
}

static bool is_within(struct stack_bounds bounds, uint64_t address)
{
    return address >= bounds.low && address < bounds.high;
}

static struct stack_copy copy_from(pid_t reader, struct stack_bounds bounds, uint64_t sp,
                                   uint8_t *bytes, size_t room)
{
    const uint64_t whole = is_within(bounds, sp) ? bounds.high - sp / WORD * WORD : UINT64_MAX;
    const size_t wanted = MINIMUM(whole, room - RED_ZONE_BYTES);
    size_t below = RED_ZONE_BYTES;
    size_t size = process_read(reader, sp / WORD * WORD - below, bytes, below + wanted);
    if (size == 0) {
        below = 0;
        size = process_read(reader, sp / WORD * WORD, bytes, wanted);
    }
    return (struct stack_copy){sp / WORD * WORD - below, size / WORD * WORD, bytes,
                               size == below + wanted && wanted < whole};
}

static uint64_t word_at(const struct stack_copy *copy, size_t offset)
{
    uint64_t word;
    memcpy(&word, copy->bytes + offset, sizeof word);
    return word;
}

/* In a handler on an alternate stack, a signal frame records that very stack, and a stack pointer
 * outside it. Returns that pointer, or 0, and ends the copy where the alternate stack does. */
static uint64_t find_interrupted_sp(struct stack_copy *copy, uint64_t sp)
{
    const size_t sp_offset = arch_context_offset(REGISTER_SP);
    for (size_t at = sp / WORD * WORD - copy->start; at + sp_offset + WORD <= copy->size;
         at += WORD) {
        const uint64_t low = word_at(copy, at + offsetof(ucontext_t, uc_stack.ss_sp));
        const struct stack_bounds alternate = {
            low, low + word_at(copy, at + offsetof(ucontext_t, uc_stack.ss_size))};
        const uint64_t interrupted = word_at(copy, at + sp_offset);
        if (low != 0 && word_at(copy, at + offsetof(ucontext_t, uc_link)) == 0 &&
            is_within(alternate, sp) &&
            is_within(alternate, copy->start + at + SIGNAL_FRAME_BYTES_MIN) &&
            alternate.high - (copy->start + at) < SIGNAL_FRAME_BYTES_MAX && interrupted != 0 &&
            !is_within(alternate, interrupted)) {
            copy->cut &= alternate.high > copy->start + copy->size;
            copy->size = MINIMUM(copy->size, (alternate.high - copy->start) / WORD * WORD);
            return interrupted;
        }
    }
    return 0;
}

void sleeper_copy(pid_t reader, struct stack_bounds bounds, uint8_t *bytes, struct raw_stack *stack)
{
    uint64_t sp = stack->cursor.registers.values[REGISTER_SP];
    const bool elsewhere = bounds.high != 0 && !is_within(bounds, sp);
    stack->copies[0] =
        copy_from(reader, bounds, sp, bytes, elsewhere ? OTHER_COPY_BYTES_MAX : OWN_COPY_BYTES_MAX);
    stack->copies[1] = (struct stack_copy){0};
    const uint64_t interrupted =
        is_within(bounds, sp) ? 0 : find_interrupted_sp(&stack->copies[0], sp);
    if (interrupted != 0) {
        const size_t used = stack->copies[0].size;
        sp = interrupted;
        stack->copies[1] = copy_from(reader, bounds, sp, bytes + used, SLEEPER_COPY_BYTES - used);
    }
    stack->cursor.root = is_within(bounds, sp) ? bounds.high : 0;
}

static bool move_view(struct stack_view *view, uint64_t address)
{
    const struct raw_stack *const stack = ((const struct copy_walk *)view)->stack;
    for (size_t i = 0; i < STACK_COPIES_MAX; i++) {
        const struct stack_copy *const copy = &stack->copies[i];
        if (address - copy->start < copy->size) {
            *view = (struct stack_view){copy->start, copy->size, copy->bytes, move_view};
            return true;
        }
    }
    return false;
}

void copy_walk_begin(struct copy_walk *walk, struct unwinder *unwinder,
                     const struct raw_stack *stack, const struct cursor *cursor)
{
    walk->view = (struct stack_view){.move = move_view};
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
    const int end = walker_step(&walk->walk, &walk->rule);
    if (end != WALK_MISS)
        return end;
    walk->walk.count++;
    return walk->rule.kind == RULE_IRREGULAR
               ? unwinder_step_irregular(walk->unwinder, walk->placement, &walk->walk)
               : MARKER_BAD_UNWIND_INFO;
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
