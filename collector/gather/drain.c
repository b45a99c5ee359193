#include "collector/gather/drain.h"

#include "collector/base/access.h"
#include "collector/base/time_budget.h"
#include "collector/gather/census.h"
#include "collector/gather/compose.h"
#include "collector/gather/cpu.h"
#include "collector/gather/dump.h"
#include "collector/gather/fast.h"
#include "collector/gather/inspect.h"
#include "collector/gather/off_tick_events.h"
#include "collector/gather/thread_name.h"
#include "collector/gather/workspace.h"
#include "collector/unwind/sleeper.h"

#include <errno.h>
#include <string.h>

enum {
    /* Of a shared ring, so much stays in memory: always, and at most while it is in use. */
    SHARED_RING_KEPT_BYTES = 64 << 10,
    SHARED_RING_BUSY_BYTES = SHARED_RING_BYTES / 4,
    RING_REVIEW_NS = SECOND_NS,
    FLOOD_BYTES = SHARED_RING_BYTES / 16,
    QUEUEING_NS_MAX = SECOND_NS, /* from a record's time until it is in a ring */
    /* Many processes together must not hold the gatherer up either. Drains that come late in a turn
     * are short, and thorough ones share an overtime, which is earned by a part of the time. */
    LONG_TURN_NS = 250 * MILLISECOND_NS,
    LATE_DRAIN_NS = 2 * MILLISECOND_NS,
    OVERTIME_NS_MAX = 2 * DRAIN_THOROUGHLY,
    OVERTIME_DIVISOR = 4,
};

struct drain {
    struct target *target;
    struct time_budget budget;
    const struct lock *yields_to; /* or null */
    size_t bytes;
};

/* Ask before each step. Once it is false, it stays so. */
static bool may_go_on(struct drain *drain)
{
    if (drain->yields_to && drain->yields_to->waiting > 0 &&
        monotonic_ns() - drain->budget.began_ns > DRAIN_IN_PASSING)
        drain->budget.is_spent = true;
    return time_budget_allows(&drain->budget);
}

/* A process in a time namespace has a clock of its own, and any other may lie. */
static int64_t believable_time(const struct drain *drain, int64_t time_ns)
{
    if (time_ns < drain->target->drained_ns - QUEUEING_NS_MAX)
        return drain->budget.began_ns;
    return time_ns <= drain->budget.began_ns ? time_ns : MINIMUM(time_ns, monotonic_ns());
}

static struct raw_stack stack_of(const struct channel *channel, const struct checked_record *record,
                                 int64_t time_ns)
{
    const uint16_t slot = record->header.slot;
    struct raw_stack stack = {.addresses = record->addresses,
                              .count = record->header.count,
                              .end = record->header.end,
                              .generation = record->header.generation,
                              .time_ns = time_ns,
                              .caller = record->header.caller,
                              .tid = record->header.tid,
                              .traces = record->traces,
                              .stack_pointers = record->stack_pointers};
    if (record->rest && slot != NO_SLOT && channel->threads[slot].tid == stack.tid)
        stack.handle = channel->threads[slot].handle;
    if (record->rest)
        unfinished_read(record->rest, record->bytes, &stack.cursor, stack.copies);
    return stack;
}

static void learn_root_frames(struct target *target, const struct raw_stack *stack)
{
    frame_t frames[STACK_FRAMES_MAX + 1];
    const struct counters before = target->gatherer->counters;
    const uint32_t count = unwinder_finish(&target->unwinder, stack, frames);
    target->gatherer->counters = before;
    if (count > ROOT_FRAMES_MAX && frame_module(frames[count - 1]) >= FRAME_FIRST_MODULE)
        memcpy(target->root_frames, frames + count - ROOT_FRAMES_MAX, sizeof target->root_frames);
}

/* Null if it has ended already, or has no slot. */
static struct target_thread *thread_of(struct target *target, const struct record *record)
{
    census_match_slots(target);
    struct target_thread *const thread = thread_table_at_slot(&target->threads, record->slot);
    return thread && thread->inner_tid == record->tid ? thread : NULL;
}

static void take_cpu(struct target *target, const struct record *record, struct sample *sample)
{
    struct target_thread *const thread = thread_of(target, record);
    const bool has_stack = record->leaf == MARKER_NONE;
    if (has_stack)
        target->gatherer->counters
            .values[record->end == WALK_MISS ? COUNTER_SAMPLES_COLD : COUNTER_SAMPLES_WARM]++;
    if (has_stack && record->end == WALK_MISS && target->operations->notice_cold)
        target->operations->notice_cold(target, sample);
    /* A foreign thread may be sampled before its slot has been given its name. */
    if (thread && sample->thread[0] == '\0')
        memcpy(sample->thread, thread->name, sizeof sample->thread);
    fast_classify(target, thread, record, sample);
    if (sample->stream != CPU_STREAM_FAST)
        cpu_cancel_repeated(target, record, sample);
    if (has_stack && sample->stream != CPU_STREAM_FAST)
        kernel_stacks_add(target, thread, record->key, sample);
    if (has_stack && thread)
        off_tick_events_note_sample(target, thread, sample->time_ns);
    cpu_add(target, has_stack ? thread : NULL, sample, record->labels, record->generation);
}

static void take_answer(struct target *target, const struct record *record,
                        const struct sample *sample)
{
    struct target_thread *const thread = thread_of(target, record);
    const uint64_t packed = (uint64_t)record->values[1];
    const struct stack_answer answer = {
        .sample = sample,
        .wait = {.state = (int)MAXIMUM(MINIMUM(record->values[0], INT16_MAX), STATE_BLOCKED),
                 .arguments = {record->key, packed >> 32, (uint32_t)packed}},
        .labels = record->labels,
        .generation = record->generation};
    if (!thread)
        return;
    dump_take_answer(target, thread, &answer);
    wall_take_answer(target, thread, &answer);
}

static void take_record(const struct drain *drain, const struct checked_record *checked)
{
    struct target *const target = drain->target;
    const struct record *const record = &checked->header;
    const struct raw_stack stack =
        stack_of(target->channel, checked, believable_time(drain, record->time_ns));
    if (target->unwinder.space.scanned_ns == 0 ||
        stack.generation > target->unwinder.space.generation)
        target->operations->refresh_code(target);
    if (record->kind == RECORD_THREAD_ROOT) {
        learn_root_frames(target, &stack);
        return;
    }
    char labels[LABELS_TEXT_MAX];
    title_read_labels(target, record->labels, labels);
    struct sample sample = {.kind = record->kind,
                            .pid = target->pid,
                            .time_ns = stack.time_ns,
                            .labels = labels[0] ? labels : NULL,
                            .values = {record->values[0], record->values[1]}};
    memcpy(sample.thread, record->name, sizeof sample.thread);
    sample.span = record->span;
    frame_t marker_frames[MARKER_FRAMES_MAX];
    if (record->leaf == MARKER_NONE)
        compose_stack(target, &stack, &sample);
    else
        compose_marker(target, record->leaf, stack.count > 0 ? stack.addresses[0] : 0,
                       stack.generation, marker_frames, &sample);

    thread_name_apply(target, &sample, labels);

    if (sample.kind == PROFILE_CPU) {
        take_cpu(target, record, &sample);
    } else if (sample.kind == PROFILE_THREADS) {
        take_answer(target, record, &sample);
    } else if (sample.kind == PROFILE_HEAP) {
        heap_take(target, &sample, record->key);
    } else if (sample.kind != PROFILE_WALL) {
        target->gatherer->counters.values[COUNTER_LOCK_SAMPLES] +=
            sample.kind != PROFILE_THREADCREATE;
        /* A wait's record has the number of its waiters for a key. */
        sample.values[WAIT_LENGTH] =
            (int64_t)((uint64_t)(sample.values[1] / MAXIMUM(sample.values[0], 1)) /
                      MAXIMUM(record->key, 1));
        sink_add(&target->gatherer->sink, &sample);
    }
}

/* Takes no more than the ring holds, so that a producer cannot keep the gatherer here. */
static bool drain_ring(struct drain *drain, struct ring ring)
{
    struct target *const target = drain->target;
    size_t words = 0;
    while (ring.capacity > 0 && !ring_is_empty(&ring)) {
        struct checked_record record;
        if (words >= ring.capacity || !may_go_on(drain)) {
            target->channel->pending = true;
            break;
        }
        const int count = channel_read_record(&ring, target->gatherer->workspace->record, &record);
        target->is_garbled |= count < 0;
        if (count <= 0)
            break;
        take_record(drain, &record);
        words += (size_t)count;
        target->records++;
        target->pressing_records += record.header.end == WALK_MISS || record.header.traced;
    }
    drain->bytes += words * sizeof(uint64_t);
    return words > 0;
}

static void release_pages(const struct target *target, char *start, size_t size)
{
    const size_t page = (size_t)getpagesize();
    const size_t skipped = ROUND_UP((uintptr_t)start, page) - (uintptr_t)start;
    if (target->unwinder.space.is_own)
        pages_discard(start, size);
    else
        access_remove_pages(start + skipped, (size - skipped) / page * page);
}

/* A page that is released costs a handler a fault, which is dearer than the rest of its sample. So
 * this keeps what has been needed lately, and returns how many bytes that is. */
static size_t review_ring_use(struct ring_use *use, size_t used_bytes, int64_t now_ns)
{
    size_t kept_bytes = SHARED_RING_BUSY_BYTES;
    use->resident_bytes = MAXIMUM(use->resident_bytes, used_bytes);
    use->peak_bytes = MAXIMUM(use->peak_bytes, used_bytes);
    if (now_ns >= use->review_ns) {
        kept_bytes = MINIMUM(kept_bytes, MAXIMUM(use->peak_bytes, (size_t)SHARED_RING_KEPT_BYTES));
        use->peak_bytes = 0;
        use->review_ns = now_ns + RING_REVIEW_NS;
    }
    return kept_bytes;
}

/* Starting again from the front keeps the memory in use to one interval's worth. */
static void rewind_ring(struct target *target, size_t index, int64_t now_ns)
{
    struct shared_ring *const shared = &target->channel->shared[index];
    const struct ring ring = channel_shared_ring(target->channel, index);
    if (!lock_try(&shared->lock))
        return;
    if (ring_is_empty(&ring)) {
        struct ring_use *const use = &target->ring_uses[index];
        const size_t kept = review_ring_use(use, shared->positions.head * sizeof(uint64_t), now_ns);
        if (use->resident_bytes > kept) {
            release_pages(target, (char *)ring.words + kept, SHARED_RING_BYTES - kept);
            use->resident_bytes = kept;
        }
        ring_reset(&ring);
    }
    lock_release_tried(&shared->lock);
}

/* When time runs out, the next ring goes first next time. A runtime's samples spoil if they wait.
 */
static void drain_shared_rings(struct drain *drain, bool pending)
{
    struct target *const target = drain->target;
    const size_t first = target->first_ring;
    target->first_ring = 0;
    for (size_t turn = 0; turn < SHARED_RINGS; turn++) {
        const size_t i = (first + turn) % SHARED_RINGS;
        const bool had_time = !drain->budget.is_spent;
        if ((pending && drain_ring(drain, channel_shared_ring(target->channel, i))) ||
            target->ring_uses[i].resident_bytes > SHARED_RING_KEPT_BYTES)
            rewind_ring(target, i, drain->budget.began_ns);
        if (had_time && drain->budget.is_spent)
            target->first_ring = i + 1;
    }
}

/* CPU time that has no stack goes under the thread's start function. */
static void add_stackless_time(struct drain *drain, const struct thread_slot *slot,
                               enum marker leaf, _Atomic int64_t *total_ns)
{
    struct target *const target = drain->target;
    const int64_t weight_ns = *total_ns != 0 && may_go_on(drain) ? channel_take_ns(total_ns) : 0;
    if (weight_ns == 0)
        return;
    struct thread_details details;
    channel_read_thread(slot, &details);
    struct sample sample = {.kind = PROFILE_CPU,
                            .pid = target->pid,
                            .time_ns = target->gatherer->now_ns,
                            .values = {weight_ns}};
    memcpy(sample.thread, details.name, sizeof sample.thread);
    frame_t frames[MARKER_FRAMES_MAX];
    compose_marker(target, leaf, details.start_address, target->channel->generation, frames,
                   &sample);
    cpu_add(target, NULL, &sample, 0, 0);
    if (leaf == MARKER_LOST)
        target->gatherer->counters.values[COUNTER_SAMPLES_LOST] +=
            (uint64_t)MAXIMUM(weight_ns / MAXIMUM(target->timers.period_ns, MILLISECOND_NS), 1);
}

static void walk_backtrace(struct target *target)
{
    struct backtrace_call *const call = &target->channel->backtrace_call;
    const uint32_t asked = atomic_load_explicit(&call->asked, memory_order_acquire);
    if (asked == call->answered)
        return;
    uint8_t *const bytes = target->gatherer->workspace->stack;
    uint64_t addresses[STACK_FRAMES_MAX];
    struct unfinished rest;
    struct raw_stack stack = {
        .end = WALK_MISS, .generation = call->generation, .time_ns = monotonic_ns()};
    uint32_t count = 0;
    int end = MARKER_UNREADABLE_STACK;
    if (channel_read_backtrace(target->channel, &rest, bytes)) {
        unfinished_read(&rest, bytes, &stack.cursor, stack.copies);
        target->operations->refresh_code(target);
        end = sleeper_walk(&target->unwinder, &stack, addresses, &count);
    }
    memcpy(call->addresses, addresses, count * sizeof *addresses);
    call->count = count;
    call->end = (uint32_t)end;
    counter_publish(&call->answered, asked);
}

/* Returns whether it finished in time. */
static bool drain_within(struct target *target, int64_t budget_ns, const struct lock *yields_to)
{
    struct channel *const channel = target->channel;
    struct drain drain = {target, time_budget_begin(budget_ns), .yields_to = yields_to};
    target->unwinder.space.trusted_generation = channel->trusted_generation;
    const uint32_t was_gathering = atomic_exchange(&channel->gathering, true);
    const bool pending = atomic_exchange(&channel->pending, false);
    /* The shared rings come first, since they hold what shows the threads' root frames. */
    drain_shared_rings(&drain, pending);
    for (uint32_t number = 0, used = channel_used(channel); number < used; number++) {
        struct thread_slot *const slot = &channel->threads[number];
        if (pending)
            drain_ring(&drain, channel_thread_ring(channel, number));
        add_stackless_time(&drain, slot, MARKER_UNSAMPLED, &slot->unsampled_ns);
        add_stackless_time(&drain, slot, MARKER_LOST, &slot->lost_ns);
    }
    if (pending)
        walk_backtrace(target);
    target->flooded = drain.budget.is_spent || drain.bytes > FLOOD_BYTES;
    if (!drain.budget.is_spent)
        target->drained_ns = drain.budget.began_ns;
    channel->gathering = was_gathering != 0;
    return !drain.budget.is_spent;
}

static int64_t passing_budget_ns(const struct gatherer *gatherer)
{
    return monotonic_ns() - gatherer->turn_began_ns < LONG_TURN_NS ? DRAIN_IN_PASSING
                                                                   : LATE_DRAIN_NS;
}

/* One process gets half of what is left, so that there is always some for the next. */
static bool drain_in_overtime(struct target *target)
{
    struct gatherer *const gatherer = target->gatherer;
    const int64_t now_ns = monotonic_ns(), began_cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    const int64_t passing_ns = passing_budget_ns(gatherer);
    const int64_t from_ns = MAXIMUM(gatherer->overtime_paid_ns, now_ns);
    const int64_t left_ns = OVERTIME_NS_MAX - (from_ns - now_ns) / OVERTIME_DIVISOR;
    const bool finished = drain_within(target, MAXIMUM(left_ns / 2, passing_ns), NULL);
    const int64_t over_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_cpu_ns - passing_ns;
    gatherer->overtime_paid_ns = from_ns + MAXIMUM(over_ns, 0) * OVERTIME_DIVISOR;
    return finished;
}

/* The gatherer's own process has no other to wait for it. */
void drain_thoroughly(struct target *target)
{
    target->is_behind = target->unwinder.space.is_own
                            ? !drain_within(target, DRAIN_THOROUGHLY, NULL)
                            : !drain_in_overtime(target);
}

void drain_in_passing(struct target *target)
{
    const struct gatherer *const gatherer = target->gatherer;
    if (target->unwinder.space.is_own)
        drain_within(target, DRAIN_THOROUGHLY, gatherer->is_flushing ? NULL : gatherer->lock);
    else
        drain_within(target, passing_budget_ns(gatherer), NULL);
}
