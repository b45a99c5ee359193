#include "collector/embedded/backtrace.h"

#include "collector/base/clock.h"
#include "collector/embedded/agent.h"
#include "collector/embedded/collector.h"
#include "collector/sample/freeze.h"
#include "collector/sample/sleeper.h"

#include <errno.h>

#define WAIT_NS (2 * SECOND_NS)

/* What follows the counters belongs to the holder of the lock while they are equal, and otherwise
 * to the collector. */
static struct {
    struct lock lock;
    _Atomic uint32_t asked;
    _Atomic uint32_t answered;
    uint8_t *copy;
    struct raw_stack stack;
    uint64_t addresses[STACK_FRAMES_MAX];
    uint32_t count;
    int end;
} job;

static int copy_stack(pid_t tid)
{
    struct thread *thread;
    job.stack = (struct raw_stack){.end = WALK_MISS, .cursor.interrupted = true};
    const int error = freeze_thread(tid, &job.stack.cursor.registers, &thread);
    if (error < 0)
        return error;
    job.stack.generation = registry.generation;
    job.stack.time_ns = monotonic_ns();
    const uint64_t high = thread->stack_high;
    sleeper_copy(tid, (struct stack_bounds){thread->stack_low, high}, job.copy, &job.stack);
    job.asked++;
    /* So that dlclose waits for the collector, as it does for a sample. */
    registry.pending = true;
    return freeze_thaw(tid);
}

static int take_locked(pid_t tid, void **addresses, int capacity)
{
    if (job.answered != job.asked)
        collector_call(CALL_DRAIN, 0);
    if (!counter_await(&job.answered, job.asked, WAIT_NS))
        return -ETIMEDOUT;
    if (!job.copy && !(job.copy = pages_allocate(SLEEPER_COPY_BYTES)))
        return -ENOMEM;
    const int error = copy_stack(tid);
    if (error < 0)
        return error;
    collector_call(CALL_DRAIN, 0);
    if (!counter_await(&job.answered, job.asked, WAIT_NS))
        return -ETIMEDOUT;

    const uint32_t whole = job.count + (job.end != WALK_ROOT);
    const uint32_t count = MINIMUM(whole, (uint32_t)capacity);
    for (uint32_t i = 0; i < count; i++)
        addresses[i] = i < job.count ? (void *)job.addresses[i] : NULL;
    if (count < whole)
        addresses[count - 1] = NULL;
    return (int)count;
}

int backtrace_take(pid_t tid, void **addresses, int capacity)
{
    if (!lock_take_within(&job.lock, WAIT_NS))
        return -EBUSY;
    const int result = take_locked(tid, addresses, capacity);
    lock_release(&job.lock);
    return result;
}

void backtrace_serve(struct collection *collection)
{
    const uint32_t asked = job.asked;
    if (asked == job.answered)
        return;
    job.end = sleeper_walk(&collection->unwinder, &job.stack, job.addresses, &job.count);
    counter_publish(&job.answered, asked);
}

void backtrace_after_fork(void)
{
    if (!job.copy && job.lock.state == LOCK_FREE)
        return;
    lock_release_tried(&job.lock);
    job.answered = job.asked;
}
