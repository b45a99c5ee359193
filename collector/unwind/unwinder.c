/* Walking the rest of a copied stack, and naming each address by module and offset. */
#include "collector/unwind/unwinder_rules.h"

#include "collector/base/clock.h"

#include <string.h>

enum {
    /* Addresses that are in no mapping cause scans for at most this part of the time. */
    SCAN_TIME_DIVISOR = 100,
    /* A sample's time comes from the coarse clock, which lags by up to a tick. */
    CLOCK_LAG_NS = 10 * MILLISECOND_NS,
};

void unwinder_refresh(struct unwinder *unwinder)
{
    const uint32_t generation = atomic_load_explicit(unwinder->generation, memory_order_acquire);
    if (unwinder->space.scanned_ns == 0 || generation != unwinder->space.generation)
        address_space_scan(&unwinder->space, generation);
}

static const struct placement *locate(struct unwinder *unwinder, const struct raw_stack *stack,
                                      uint64_t address)
{
    struct address_space *const space = &unwinder->space;
    const struct placement *const found = address_space_find(space, address, stack->generation);
    if (found || space->scanned_ns > stack->time_ns + CLOCK_LAG_NS ||
        monotonic_ns() < space->scanned_ns + space->scan_cost_ns * SCAN_TIME_DIVISOR)
        return found;
    address_space_scan(space, atomic_load_explicit(unwinder->generation, memory_order_acquire));
    return address_space_find(space, address, stack->generation);
}

struct copied_stack {
    struct stack_view view;
    const struct stack_copy *copies;
    bool ran_out;
};

static bool move_among_copies(struct stack_view *view, uint64_t address)
{
    struct copied_stack *const stack = (struct copied_stack *)view;
    bool beyond_cut = false;
    for (size_t i = 0; i < STACK_COPIES_MAX; i++) {
        const struct stack_copy *const copy = &stack->copies[i];
        if (address >= copy->start && address - copy->start < copy->size) {
            *view = (struct stack_view){copy->start, copy->size, copy->bytes, move_among_copies};
            return true;
        }
        beyond_cut |= copy->cut && address >= copy->start;
    }
    stack->ran_out |= beyond_cut;
    return false;
}

static int step(struct unwinder *unwinder, const struct raw_stack *stack, struct walk *walk)
{
    const uint64_t address = cursor_address(&walk->cursor);
    const struct placement *const placement = locate(unwinder, stack, address);
    if (!placement)
        return walk->cursor.guessed ? MARKER_NO_UNWIND_INFO : MARKER_UNKNOWN_CODE;
    const struct rule rule = unwinder_rule(unwinder, placement, address, walk->cursor.interrupted);
    const int end = walker_step(walk, &rule);
    if (end != WALK_MISS)
        return end;
    walk->addresses[walk->count++] = address;
    return rule.kind == RULE_IRREGULAR ? unwinder_step_irregular(unwinder, placement, walk)
                                       : MARKER_BAD_UNWIND_INFO;
}

/* Appends the addresses that the copy holds, and returns how the walk ended. */
static int walk_copy(struct unwinder *unwinder, const struct raw_stack *stack, uint64_t *addresses,
                     uint32_t *count)
{
    struct copied_stack copied = {{.move = move_among_copies}, stack->copies, false};
    struct walk walk = {stack->cursor, &copied.view, addresses, *count};
    int end;
    do {
        copied.ran_out = false;
        end = step(unwinder, stack, &walk);
    } while (end == WALK_ON);
    *count = walk.count;
    return copied.ran_out && end != WALK_ROOT ? MARKER_TRUNCATED : end;
}

static uint32_t drop_own_frames(uint64_t *addresses, uint32_t count, uint64_t caller)
{
    for (uint32_t i = 0; caller != 0 && i < count; i++)
        if (addresses[i] == arch_code_address(caller) - 1) {
            memmove(addresses, addresses + i, (count - i) * sizeof *addresses);
            return count - i;
        }
    return count;
}

uint32_t unwinder_finish(struct unwinder *unwinder, const struct raw_stack *stack,
                         frame_t frames[STACK_FRAMES_MAX + 1])
{
    if (unwinder->space.scanned_ns == 0 || stack->generation > unwinder->space.generation)
        unwinder_refresh(unwinder);
    uint32_t count = MINIMUM(stack->count, (uint32_t)STACK_FRAMES_MAX);
    for (uint32_t i = 0; i < count; i++)
        frames[i] = stack->addresses[i];
    int end = stack->end == WALK_MISS ? walk_copy(unwinder, stack, frames, &count) : stack->end;

    count = drop_own_frames(frames, count, stack->caller);

    const struct placement *placement = NULL;
    for (uint32_t i = 0; i < count; i++) {
        if (!placement || frames[i] < placement->start || frames[i] >= placement->limit)
            placement = locate(unwinder, stack, frames[i]);
        if (!placement || !placement->module) {
            count = i;
            end = MARKER_UNKNOWN_CODE;
            break;
        }
        frames[i] = frame_make(placement->module, frames[i] - placement->bias);
    }

    if (end == MARKER_TRUNCATED)
        unwinder->counters->values[COUNTER_STACKS_TRUNCATED]++;
    else if (end >= MARKER_FIRST_FAILURE)
        unwinder->counters->values[COUNTER_NO_UNWIND_INFO + end - MARKER_FIRST_FAILURE]++;
    if (end != WALK_ROOT || count == 0)
        frames[count++] = frame_marker(end == WALK_ROOT ? MARKER_UNSAMPLED : (enum marker)end);
    return count;
}
