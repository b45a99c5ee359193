#include "collector/gather/remote/errand_event.h"

#include "collector/base/access.h"
#include "collector/gather/cpu_timers.h"

#include <errno.h>
#include <linux/perf_event.h>

enum {
    DELAY_NS = 100 * MICROSECOND_NS,
    /* A signal that cannot be queued becomes a SIGIO, which a handler of the host's would get.
     * So the user's quota must have room for four times this many. */
    SPARE_TIMERS_MIN = 1024,
};

void errand_event_close(struct errand_event *event, struct target *target)
{
    if (!event->is_open)
        return;
    access_close_signaller(&event->fd);
    event->is_open = false;
    target->channel->errand_event_open = false;
}

/* And survives the SIGIO that may come in its place. */
static bool takes_signal(struct target *target, const struct target_thread *thread, int number)
{
    struct task_signals signals;
    return task_read_signals(target_task(target, thread->tid), &target->gatherer->text, &signals) ==
               0 &&
           task_signals_hold(signals.caught & ~signals.blocked & ~signals.pending, number) &&
           task_signals_hold(signals.caught | signals.ignored, SIGIO);
}

/* Of the threads without a timer, the one that has run most since this was last asked. */
static const struct target_thread *find_busiest(struct target *target, int number)
{
    const struct target_thread *busiest = NULL;
    int64_t most_ns = 0;
    FOR_EACH_TARGET_THREAD (thread, &target->threads) {
        const struct thread_slot *const slot = target_slot(target, thread);
        if (slot && slot->timer != NO_TIMER)
            continue;
        const int64_t cpu_ns = target->operations->thread_cpu_ns(target, thread->tid);
        const int64_t used_ns = cpu_ns - thread->untimed_cpu_ns;
        thread->untimed_cpu_ns = cpu_ns;
        if (used_ns > most_ns && takes_signal(target, thread, number)) {
            most_ns = used_ns;
            busiest = thread;
        }
    }
    return busiest;
}

static int open_event(struct errand_event *event, struct channel *channel, pid_t tid, int number)
{
    const struct perf_event_attr attributes = {.size = sizeof attributes,
                                               .type = PERF_TYPE_SOFTWARE,
                                               .config = PERF_COUNT_SW_TASK_CLOCK,
                                               .sample_period = DELAY_NS,
                                               .wakeup_events = 1,
                                               .disabled = 1,
                                               .exclude_kernel = 1,
                                               .exclude_hv = 1,
                                               .remove_on_exec = 1};
    CLEANUP(access_close_signaller) int fd = access_open_signaller(&attributes, tid, number);
    if (fd < 0)
        return -errno;
    struct signal_event *const shared = &channel->signal_events[fd % SIGNAL_EVENTS_MAX];
    shared->slot = NO_SLOT;
    shared->used = channel->has_had_event = true;
    /* See struct channel. Opening can take long, so it is done before the process has to wait. */
    channel->signalling = true;
    if (!channel->refuses_signals) {
        event->is_open = true;
        channel->errand_event_open = true;
        event->fd = take_fd(&fd);
        access_refresh_signaller(event->fd, 1);
    }
    channel->signalling = false;
    return 0;
}

void errand_event_renew(struct errand_event *event, struct target *target)
{
    struct channel *const channel = target->channel;
    const int number = channel->signal;
    errand_event_close(event, target);
    event->is_refused = false;
    /* A thread with a signaller is busy, and runs the errands. */
    if (!channel->errands_posted || channel->stopped || channel->signal_lost ||
        target->timers.period_ns == 0 || channel->events_open || number < SIGRTMIN ||
        !cpu_timers_budget_is_current(target))
        return;
    const struct target_thread *const thread = find_busiest(target, number);
    if (!thread)
        return;
    const int error = cpu_timers_spare(target) < SPARE_TIMERS_MIN
                          ? -EAGAIN
                          : open_event(event, channel, thread->tid, number);
    event->is_refused = error < 0 && error != -ESRCH;
}
