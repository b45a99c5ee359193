#include "collector/capture/backtrace.h"

#include "collector/capture/agent_module.h"
#include "collector/capture/freeze.h"
#include "collector/unwind/stack_copy.h"

#include <errno.h>

#define WAIT_NS (2 * SECOND_NS)

static struct lock lock; /* its holder is the one caller */
static _Atomic bool used;

static int copy_stack(struct registry *registry, pid_t tid)
{
    struct channel *const channel = registry->channel;
    struct backtrace_call *const call = &channel->backtrace_call;
    struct cursor cursor = {.interrupted = true};
    struct stack_copy copies[STACK_COPIES_MAX];
    struct thread *thread;
    const int error = freeze_thread(registry, tid, &cursor.registers, &thread);
    if (error < 0)
        return error;
    const uint64_t high = thread->slot->stack_high;
    call->generation = channel->generation;
    stack_copy_take((struct process_memory){.tid = tid},
                    (struct stack_bounds){thread->slot->stack_low, high}, &cursor, copies,
                    call->bytes);
    unfinished_write(&call->stack, &cursor, copies);
    call->asked++;
    /* So that dlclose waits for the gatherer, as it does for a sample. */
    channel->pending = true;
    return freeze_thaw(registry, tid);
}

static bool await_answer(const struct registry *registry, const struct backtrace_call *call)
{
    if (call->answered != call->asked)
        registry->agent->call(CALL_DRAIN, WAIT_NS);
    return call->answered == call->asked;
}

static int take_locked(struct registry *registry, pid_t tid, void **addresses, int capacity)
{
    const struct backtrace_call *const call = &registry->channel->backtrace_call;
    const int error = await_answer(registry, call) ? copy_stack(registry, tid) : -ETIMEDOUT;
    if (error < 0)
        return error;
    if (!await_answer(registry, call))
        return -ETIMEDOUT;

    const uint32_t whole = call->count + (call->end != WALK_ROOT);
    const uint32_t count = MINIMUM(whole, (uint32_t)capacity);
    for (uint32_t i = 0; i < count; i++)
        addresses[i] = i < call->count ? pointer_to(plain_address(call->addresses[i])) : NULL;
    if (count < whole)
        addresses[count - 1] = NULL;
    return (int)count;
}

int backtrace_take(struct registry *registry, pid_t tid, void **addresses, int capacity)
{
    if (!registry_channel(registry))
        return -ENOTCONN;
    used = true;
    if (!lock_take_within(&lock, WAIT_NS))
        return -EBUSY;
    const int result = take_locked(registry, tid, addresses, capacity);
    lock_release(&lock);
    return result;
}

void backtrace_after_fork(struct channel *channel)
{
    if (!used)
        return;
    lock_release_tried(&lock);
    channel->backtrace_call.answered = channel->backtrace_call.asked;
}
