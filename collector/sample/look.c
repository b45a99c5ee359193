#include "collector/sample/look.h"

#include "collector/base/clock.h"
#include "collector/sample/census.h"
#include "collector/sample/compose.h"
#include "collector/sample/sleeper.h"
#include "collector/sample/timers.h"

#include <errno.h>

static uint8_t *copy;
static int hidden_error; /* why the latest thread was SIGHT_HIDDEN */

/* Where /proc tells nothing at all, only the thread's clock says whether it is still there. */
static enum sight look_from_outside(struct collection *collection, pid_t tid, int64_t cpu_ns)
{
    const int runnable = task_is_runnable(look_task(collection, tid), &collection->text);
    if (runnable >= 0)
        return runnable ? SIGHT_AWAKE : SIGHT_HIDDEN;
    const int64_t later_ns = runnable == -ESRCH ? -1 : clock_ns(thread_cpu_clock(tid));
    return later_ns < 0 ? SIGHT_GONE : later_ns != cpu_ns ? SIGHT_AWAKE : SIGHT_HIDDEN;
}

enum sight look_at(struct collection *collection, const struct thread *thread, pid_t tid,
                   int64_t cpu_ns, struct look *look)
{
    *look = (struct look){.wait.state = STATE_BLOCKED};
    const int error = task_read_wait(look_task(collection, tid), &look->wait);
    if (error < 0) {
        const enum sight sight = look_from_outside(collection, tid, cpu_ns);
        if (sight == SIGHT_HIDDEN)
            hidden_error = error;
        return sight;
    }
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

int look_ask(struct collection *collection, struct thread *thread, pid_t tid, enum urgency urgency)
{
    if (!ask_has_room(timers_spare()) || !census_may_signal(collection, thread))
        return NO_TIMER;
    const int timer = ask_begin(thread, tid, SIGNAL_STACK, urgency);
    return timer < 0 ? NO_TIMER : timer;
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
    const char *const cause =
        hidden_error == -EACCES
            ? "it is not dumpable, as after setuid, so /proc hides where they wait"
        : hidden_error == -EMFILE
            ? "it has no descriptor left (ulimit -n) to read /proc with"
            : "its /proc does not show them, as in another pid namespace or under gVisor";
    if (signalled)
        sink_note(&collection->sink, kind,
                  "sleeping threads of process %d were signalled, as signal=1 allows; "
                  "any that did not answer are [unsampled]",
                  collection->pid);
    else
        sink_note(&collection->sink, kind,
                  "sleeping threads of process %d are [unsampled]: %s. signal=1 shows "
                  "them, but can make their system calls fail with EINTR",
                  collection->pid, cause);
}

void look_free(void)
{
    pages_free(copy, SLEEPER_COPY_BYTES);
    copy = NULL;
}
