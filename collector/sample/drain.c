#include "collector/sample/drain.h"

#include "collector/base/clock.h"
#include "collector/sample/capture.h"
#include "collector/sample/compose.h"
#include "collector/sample/labels.h"

#include <string.h>
#include <sys/auxv.h>
#include <ucontext.h>

enum {
    SHARED_RING_KEPT_BYTES = 64 << 10, /* stays in memory between bursts */
    OWN_STACK_BYTES_MAX = 1 << 20,
};

/* The collector's own stack ends in the same frames as any other thread's. */
static void learn_root_frames(struct collection *collection)
{
    ucontext_t context;
    if (collection->root_frames[0] || getcontext(&context) < 0)
        return;
    struct raw_stack stack = {.end = WALK_MISS, .generation = registry.generation};
    registers_from_context(&stack.cursor.registers, &context);
    const uint64_t sp = stack.cursor.registers.values[REGISTER_SP];
    stack.copies[0] =
        (struct stack_copy){sp, (uintptr_t)pthread_self() - sp, (const void *)sp, false};
    if (stack.copies[0].size > OWN_STACK_BYTES_MAX)
        return;
    frame_t frames[STACK_FRAMES_MAX + 1];
    const uint32_t count = unwinder_finish(&collection->unwinder, &stack, frames);
    if (count > ROOT_FRAMES_MAX && frame_module(frames[count - 1]) >= FRAME_FIRST_MODULE)
        memcpy(collection->root_frames, frames + count - ROOT_FRAMES_MAX,
               sizeof collection->root_frames);
}

/* A marker, the start function if it is known, and the thread's root. */
static uint32_t frames_under_marker(struct collection *collection, enum marker leaf,
                                    const struct raw_stack *stack, frame_t *frames)
{
    frames[0] = frame_marker(leaf);
    if (stack->count == 0)
        return 1;
    uint32_t count = 1 + unwinder_finish(&collection->unwinder, stack, frames + 1);
    if (stack->addresses[0] == getauxval(AT_ENTRY) || frame_module(frames[1]) == FRAME_MARKER)
        return count;
    learn_root_frames(collection);
    for (size_t i = 0; i < ROOT_FRAMES_MAX && collection->root_frames[i]; i++)
        frames[count++] = collection->root_frames[i];
    return count;
}

static void count_cpu(struct counters *counters, const struct record *record)
{
    if (record->leaf == MARKER_NONE)
        counters->values[record->end == WALK_MISS ? COUNTER_SAMPLES_COLD : COUNTER_SAMPLES_WARM]++;
    counters->values[record->leaf == MARKER_NONE   ? COUNTER_SAMPLED_NS
                     : record->leaf == MARKER_LOST ? COUNTER_LOST_NS
                                                   : COUNTER_UNSAMPLED_NS] +=
        (uint64_t)record->values[0];
}

static struct raw_stack read_stack(const struct record *record, const uint64_t *addresses)
{
    struct raw_stack stack = {.addresses = addresses,
                              .count = record->count,
                              .end = record->end,
                              .generation = record->generation,
                              .time_ns = record->time_ns,
                              .caller = record->caller};
    const uint64_t *next = addresses + record->count;
    if (record->traced) {
        stack.traces = (const struct traces *)next;
        next += traces_words(stack.traces);
        stack.stack_pointers = stack.traces->total > 0 ? next : NULL;
        next += stack.stack_pointers ? record->count : 0;
    }
    if (record->end == WALK_MISS) {
        const struct unfinished *const rest = (const struct unfinished *)next;
        stack.cursor = rest->cursor;
        const uint8_t *bytes = (const uint8_t *)(rest + 1);
        for (size_t i = 0; i < STACK_COPIES_MAX; i++) {
            stack.copies[i] = rest->copies[i];
            stack.copies[i].bytes = bytes;
            bytes += stack.copies[i].size;
        }
    }
    return stack;
}

static void take_record(struct collection *collection, const struct record *record,
                        const uint64_t *addresses)
{
    const struct raw_stack stack = read_stack(record, addresses);
    frame_t frames[SAMPLE_FRAMES_MAX];
    struct sample sample = {.kind = record->kind,
                            .pid = collection->pid,
                            .time_ns = record->time_ns,
                            .labels = labels_text(record->labels),
                            .key = record->key,
                            .values = {record->values[0], record->values[1]},
                            .frames = frames};
    memcpy(sample.thread, record->name, sizeof sample.thread);
    if (record->leaf == MARKER_NONE)
        compose_stack(collection, &stack, NULL, &sample);
    else
        sample.frame_count = frames_under_marker(collection, record->leaf, &stack, frames);
    if (record->kind == PROFILE_CPU)
        count_cpu(&collection->counters, record);
    collection->dispatch(&sample, record);
}

void drain_unseen_time(struct collection *collection, const struct thread *thread, enum marker leaf,
                       int64_t weight_ns)
{
    if (weight_ns <= 0)
        return;
    const uint64_t start = thread ? thread->start_address : 0;
    struct record record = {.kind = PROFILE_CPU,
                            .end = WALK_ROOT,
                            .leaf = (uint8_t)leaf,
                            .count = start != 0,
                            .generation = registry.generation,
                            .time_ns = collection->now_ns,
                            .values = {weight_ns}};
    if (thread)
        thread_get_name(thread, (char *)record.name);
    take_record(collection, &record, &start);
}

/* Takes no more than the ring holds, so that a producer cannot keep the collector here. */
static bool drain_ring(struct collection *collection, struct ring *ring, struct drained *drained)
{
    size_t words = 0;
    for (const uint64_t *next; (next = ring_peek(ring));) {
        if (words >= ring->capacity) {
            registry.pending = true;
            break;
        }
        const struct record *const record = (const struct record *)next;
        take_record(collection, record, (const uint64_t *)(record + 1));
        words += ring_record_words(next);
        drained->records++;
        ring_consume(ring, next);
    }
    drained->bytes += words * sizeof(uint64_t);
    return words > 0;
}

/* Starting again from the front keeps the memory in use to one interval's worth. */
static void rewind_ring(struct shared_ring *shared)
{
    if (!lock_try(&shared->lock))
        return;
    if (!ring_peek(&shared->ring)) {
        if (shared->ring.head > SHARED_RING_KEPT_BYTES / sizeof(uint64_t))
            pages_discard((char *)shared->ring.words + SHARED_RING_KEPT_BYTES,
                          SHARED_RING_BYTES - SHARED_RING_KEPT_BYTES);
        ring_reset(&shared->ring);
    }
    lock_release_tried(&shared->lock);
}

struct drained drain_rings(struct collection *collection)
{
    struct drained drained = {0};
    const bool pending = atomic_exchange(&registry.pending, false);
    FOR_EACH_THREAD (thread) {
        if (pending)
            drain_ring(collection, &thread->ring, &drained);
        if (atomic_load_explicit(&thread->unsampled_ns, memory_order_relaxed) > 0)
            drain_unseen_time(collection, thread, MARKER_UNSAMPLED,
                              atomic_exchange(&thread->unsampled_ns, 0));
        if (atomic_load_explicit(&thread->lost_ns, memory_order_relaxed) > 0) {
            const int64_t lost_ns = atomic_exchange(&thread->lost_ns, 0);
            collection->counters.values[COUNTER_SAMPLES_LOST] +=
                (uint64_t)MAXIMUM(lost_ns / MAXIMUM(thread->period_ns, MILLISECOND_NS), 1);
            drain_unseen_time(collection, thread, MARKER_LOST, lost_ns);
        }
    }
    for (size_t i = 0; pending && i < SHARED_RINGS; i++)
        if (drain_ring(collection, &registry.shared[i].ring, &drained))
            rewind_ring(&registry.shared[i]);
    return drained;
}
