#include "collector/sample/look.h"

#include "collector/base/clock.h"
#include "collector/sample/compose.h"
#include "collector/sample/sleeper.h"

#include <errno.h>
#include <sys/syscall.h>

static uint8_t *copy;

static enum sight look_from_outside(struct collection *collection, pid_t tid)
{
    const int runnable = task_is_runnable(look_task(collection, tid), &collection->text);
    return runnable < 0 ? SIGHT_GONE : runnable ? SIGHT_AWAKE : SIGHT_HIDDEN;
}

enum sight look_at(struct collection *collection, const struct thread *thread, pid_t tid,
                   int64_t cpu_ns, struct look *look)
{
    *look = (struct look){.wait.state = STATE_BLOCKED};
    const int error = task_read_wait(look_task(collection, tid), &look->wait);
    if (error < 0)
        return error == -ESRCH ? SIGHT_GONE : look_from_outside(collection, tid);
    if (look->wait.state == STATE_RUNNING)
        return SIGHT_AWAKE;
    if (!copy && !(copy = pages_allocate(SLEEPER_COPY_BYTES)))
        return SIGHT_ASLEEP;

    struct raw_stack stack = sleeper_from_wait(&look->wait);
    stack.generation = registry.generation;
    stack.time_ns = monotonic_ns();
    const uint64_t high = thread->stack_high;
    sleeper_copy(collection->unwinder.space.pid, (struct stack_bounds){thread->stack_low, high},
                 copy, &stack);
    const uint32_t labels = thread->labels;
    if (clock_ns(thread_cpu_clock(tid)) != cpu_ns)
        return SIGHT_AWAKE;

    struct sample sample = {.time_ns = stack.time_ns};
    sleeper_recover(&collection->unwinder, &stack);
    compose_stack(collection, &stack, thread, &sample);
    /* A runtime's frames were read from the thread itself, not from the copy. */
    if (sample.text_size > 0 && clock_ns(thread_cpu_clock(tid)) != cpu_ns)
        return SIGHT_AWAKE;
    look->stack = kept_new(&sample, look->wait.state, labels, stack.generation);
    return SIGHT_ASLEEP;
}

struct task_wait look_wait_of_answer(const struct record *record)
{
    const uint64_t packed = (uint64_t)record->values[1];
    return (struct task_wait){.state = (int)record->values[0],
                              .arguments = {record->key, packed >> 32, (uint32_t)packed}};
}

void look_explain_hidden(const struct collection *collection, enum profile_kind kind,
                         bool signalled)
{
    if (signalled)
        collection->sink.note(kind,
                              "sleeping threads of process %d were signalled, as signal=1 allows; "
                              "any that did not answer are [unsampled]",
                              collection->pid);
    else
        collection->sink.note(kind,
                              "sleeping threads of process %d are [unsampled]: it is not dumpable, "
                              "as after setuid, so /proc hides where they wait. signal=1 shows "
                              "them, but can make their system calls fail with EINTR",
                              collection->pid);
}

void look_free(void)
{
    pages_free(copy, SLEEPER_COPY_BYTES);
    copy = NULL;
}
