/* Walking the rest of a copied stack, and naming each address by module and offset. */
#include "collector/unwind/unwinder_rules.h"

#include "collector/base/clock.h"
#include "collector/unwind/code_rules.h"
#include "collector/unwind/mending.h"

#include <string.h>

enum {
    /* Addresses that are in no mapping cause scans for at most this part of the time, after a
     * burst: a JIT maps code in fits. */
    SCAN_TIME_DIVISOR = 100,
    SCAN_BURST_NS = 20 * MILLISECOND_NS,
    /* A sample's time comes from the coarse clock, which lags by up to a tick. */
    CLOCK_LAG_NS = 10 * MILLISECOND_NS,
};

void unwinder_refresh(struct unwinder *unwinder)
{
    const uint32_t generation = unwinder_generation(unwinder);
    if (unwinder->space.scanned_ns == 0 || generation != unwinder->space.generation)
        address_space_scan(&unwinder->space, generation);
}

static const struct placement *find_or_scan(struct unwinder *unwinder,
                                            const struct raw_stack *stack, uint64_t address)
{
    struct address_space *const space = &unwinder->space;
    const struct placement *const found = address_space_find(space, address, stack->generation);
    if (found || space->scanned_ns > stack->time_ns + CLOCK_LAG_NS)
        return found;
    const int64_t now_ns = monotonic_ns();
    if (unwinder->scans_paid_ns > now_ns + (int64_t)SCAN_BURST_NS * SCAN_TIME_DIVISOR)
        return NULL;
    address_space_scan(space, unwinder_generation(unwinder));
    unwinder->scans_paid_ns =
        MAXIMUM(unwinder->scans_paid_ns, now_ns) + space->scan_cost_ns * SCAN_TIME_DIVISOR;
    return address_space_find(space, address, stack->generation);
}

static const struct placement *locate(struct unwinder *unwinder, const struct raw_stack *stack,
                                      uint64_t address)
{
    const struct placement *const placement = find_or_scan(unwinder, stack, address);
    if (placement && !placement->is_elf && unwinder->meet_generated &&
        !unwinder_claim(unwinder, address))
        unwinder->meet_generated(unwinder->context, stack->time_ns);
    return placement;
}

/* A module can be in several places, as the C library is with the profiler's own copy. */
static void learn_frame(struct unwinder *unwinder, frame_t frame)
{
    const struct buffer *const placements = &unwinder->space.placements;
    for (size_t i = 0; i < BUFFER_COUNT(placements, struct placement); i++) {
        const struct placement *const placement = (const struct placement *)placements->data + i;
        const uint64_t address = placement->bias + frame_offset(frame);
        if (placement->module == frame_module(frame) && placement->module != 0 &&
            placement->is_elf && address >= placement->start && address < placement->limit)
            unwinder_learn_table(unwinder, placement, address);
    }
}

void unwinder_learn_frames(struct unwinder *unwinder, const frame_t *frames, uint32_t count)
{
    enum { TIME_DIVISOR = 50, STACK_NS_MAX = 5 * MILLISECOND_NS, BURST_NS = 100 * MILLISECOND_NS };
    const int64_t began_ns = monotonic_ns();
    if (unwinder->space.generation != unwinder_generation(unwinder) ||
        unwinder->learning_paid_ns > began_ns + (int64_t)BURST_NS * TIME_DIVISOR)
        return;
    const int64_t began_cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    unwinder_begin_walk(unwinder);
    for (uint32_t i = 0; i < count && monotonic_ns() - began_ns < STACK_NS_MAX; i++)
        learn_frame(unwinder, frames[i]);
    unwinder->learning_paid_ns = MAXIMUM(unwinder->learning_paid_ns, began_ns) +
                                 (clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_cpu_ns) * TIME_DIVISOR;
}

void unwinder_complete_pc(struct unwinder *unwinder, struct raw_stack *stack)
{
    uint64_t *const pc = &stack->cursor.registers.values[REGISTER_PC];
    const struct placement *const placement =
        arch_code_rules ? find_or_scan(unwinder, stack, *pc) : NULL;
    if (placement)
        *pc = arch_code_rules->add_mode(unwinder, placement, *pc);
}

struct copied_stack {
    struct stack_view view;
    const struct stack_copy *copies;
    struct unwinder *live; /* set once the walk of a thread that stands still has left its stack */
    uint8_t page[PAGE_BYTES_MIN];
};

static bool view_live_page(struct copied_stack *stack, uint64_t address)
{
    struct stack_view *const view = &stack->view;
    stack->live->live_reads++;
    view->start = address / PAGE_BYTES_MIN * PAGE_BYTES_MIN;
    view->size = process_read(stack->live->space.memory, view->start, stack->page, PAGE_BYTES_MIN);
    view->bytes = stack->page;
    return view->size > 0;
}

static bool move_among_copies(struct stack_view *view, uint64_t address)
{
    struct copied_stack *const stack = (struct copied_stack *)view;
    bool beyond_cut = false;
    for (size_t i = 0; i < STACK_COPIES_MAX; i++) {
        const struct stack_copy *const copy = &stack->copies[i];
        if (address >= copy->start && address - copy->start < copy->size) {
            view->start = copy->start;
            view->size = copy->size;
            view->bytes = copy->bytes;
            return true;
        }
        beyond_cut |= copy->cut && address >= copy->start;
    }
    if (stack->live)
        return view_live_page(stack, address);
    view->ran_out |= beyond_cut;
    return false;
}

static int step(struct unwinder *unwinder, const struct raw_stack *stack, struct walk *walk)
{
    if (walk->cursor.registers.values[REGISTER_PC] == 0 && !walk->cursor.interrupted)
        return MARKER_BAD_UNWIND_INFO;
    const uint64_t address = cursor_address(&walk->cursor);
    const struct placement *const placement = locate(unwinder, stack, address);
    /* A runtime may know of new code before a scan has shown it. */
    const struct claim *const claim = placement ? NULL : unwinder_claim(unwinder, address);
    const int end = claim && walk->count < STACK_FRAMES_MAX
                        ? unwinder->steerer->step(unwinder->steerer, claim, walk)
                        : WALK_MISS;
    if (end != WALK_MISS)
        return end;
    if (!placement)
        return walk->cursor.guessed ? MARKER_NO_UNWIND_INFO : MARKER_UNKNOWN_CODE;
    const struct rule rule = unwinder_rule(unwinder, placement, address, walk->cursor.interrupted);
    /* Assembly keeps constants among its code, and a wrong table may lead to a pointer to them. */
    if (rule.kind == RULE_UNTABLED && mending_is_needed(unwinder, stack->generation, walk))
        return MARKER_BAD_UNWIND_INFO;
    if (stack->stands_still && rule_switches_stacks(&rule))
        ((struct copied_stack *)walk->stack)->live = unwinder;
    return unwinder_step(unwinder, placement, &rule, stack->generation, walk);
}

static int walk_on(struct unwinder *unwinder, const struct raw_stack *stack, struct walk *walk)
{
    int end;
    do {
        walk->stack->ran_out = false;
        end = step(unwinder, stack, walk);
    } while (end == WALK_ON);
    return walk->stack->ran_out && end != WALK_ROOT && end != MARKER_OTHER_STACK ? MARKER_TRUNCATED
                                                                                 : end;
}

/* The walk has failed. If the last frame's table is wrong, it goes on by a better rule. */
static int mend(struct unwinder *unwinder, const struct raw_stack *stack, struct walk *walk,
                int end)
{
    struct mending mending;
    struct walk mended = *walk;
    if (!mending_rewind(unwinder, stack->generation, &mended, &mending) ||
        walker_step(&mended, &mending.rule) != WALK_ON ||
        walk_on(unwinder, stack, &mended) != WALK_ROOT)
        return end;
    mending_teach(unwinder, stack->generation, &mending);
    *walk = mended;
    return WALK_ROOT;
}

/* Appends the addresses that the copy holds, and returns how the walk ended. */
static int walk_copy(struct unwinder *unwinder, const struct raw_stack *stack, struct walk *walk)
{
    struct copied_stack copied;
    copied.view = (struct stack_view){.move = move_among_copies};
    copied.copies = stack->copies;
    copied.live = NULL;
    walk->cursor = stack->cursor;
    walk->stack = &copied.view;
    unwinder_begin_walk(unwinder);
    int end = walk_on(unwinder, stack, walk);
    if (end >= MARKER_FIRST_FAILURE)
        end = mend(unwinder, stack, walk, end);
    walk->stack = NULL;
    return end;
}

static void drop_own_frames(struct walk *walk, uint64_t caller)
{
    for (uint32_t i = 0; caller != 0 && i < walk->count; i++) {
        if (walk->addresses[i] != call_address(arch_code_address(caller)))
            continue;
        walk->count -= i;
        memmove(walk->addresses, walk->addresses + i, walk->count * sizeof(uint64_t));
        if (walk->stack_pointers)
            memmove(walk->stack_pointers, walk->stack_pointers + i, walk->count * sizeof(uint64_t));
        return;
    }
}

uint32_t unwinder_finish(struct unwinder *unwinder, const struct raw_stack *stack,
                         frame_t frames[STACK_FRAMES_MAX + 1])
{
    return unwinder_finish_with_pointers(unwinder, stack, frames, NULL);
}

uint32_t unwinder_finish_with_pointers(struct unwinder *unwinder, const struct raw_stack *stack,
                                       frame_t frames[STACK_FRAMES_MAX + 1],
                                       uint64_t stack_pointers[STACK_FRAMES_MAX])
{
    if (unwinder->space.scanned_ns == 0 || stack->generation > unwinder->space.generation)
        unwinder_refresh(unwinder);
    uint32_t count = MINIMUM(stack->count, (uint32_t)STACK_FRAMES_MAX);
    for (uint32_t i = 0; i < count; i++)
        frames[i] = address_is_stepped(stack->addresses[i]) ? 0 : stack->addresses[i];
    for (uint32_t i = 0; stack_pointers && i < count; i++)
        stack_pointers[i] = stack->stack_pointers ? stack->stack_pointers[i] : 0;
    struct walk walk = {.addresses = frames, .count = count, .stack_pointers = stack_pointers};
    int end = stack->end == WALK_MISS ? walk_copy(unwinder, stack, &walk) : stack->end;
    /* A walk that the handler ended has no cursor, but only a guess fails with this marker. */
    walk.cursor.guessed |= stack->end == MARKER_NO_UNWIND_INFO;
    if (end >= MARKER_FIRST_FAILURE && mending_find_root(unwinder, stack->generation, &walk))
        end = WALK_ROOT;
    if (unwinder->amend)
        end = unwinder->amend(unwinder->context, stack, &walk, end);
    drop_own_frames(&walk, stack->caller);
    count = walk.count;

    const struct placement *placement = NULL;
    for (uint32_t i = 0; i < count; i++) {
        if (address_is_stepped(frames[i])) {
            frames[i] = frame_make(FRAME_TEXT, frames[i] - STEPPED_ADDRESS);
            continue;
        }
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
