#include "collector/gather/signallers.h"

#include "collector/base/access.h"
#include "collector/channel/event_period.h"
#include "collector/gather/cpu.h"
#include "collector/gather/cpu_timers.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/resource.h>

enum {
    EVENTS_MAX = 256, /* for each use */
    SPARE_FDS = 32,
    SPARE_TIMERS_MIN = 1024, /* as a sign that the user's quota of queued signals is ample */
    /* An event switches itself off after this much time's worth of signals that were not handled,
     * so that a thread which blocks them cannot use up the quota. */
    CREDIT_NS = 500 * MILLISECOND_NS,
    CREDIT_MIN = 2,
    IDLE_NS = 2 * SECOND_NS,
    PAUSE_NS = SECOND_NS,
    REMEMBER_NS = 2 * SECOND_NS, /* a closed event, for the timer samples still on their way */
};

#define REFUSAL_NS (60 * SECOND_NS)

#define FOR_EACH_SIGNALLER(each, target)                                                           \
    for (struct signaller *each = (target)->signallers.list.data;                                  \
         (size_t)((char *)each - (char *)(target)->signallers.list.data) <                         \
         (target)->signallers.list.size;                                                           \
         each++)

static struct signal_event *shared_part(const struct target *target, int fd)
{
    return &target->channel->signal_events[fd % SIGNAL_EVENTS_MAX];
}

static int credit_of(const struct signaller_use *use)
{
    return (int)MAXIMUM(CREDIT_NS / use->period_ns, CREDIT_MIN);
}

static void close_event(struct target *target, struct signaller *event)
{
    struct signaller_use *const uses = target->signallers.uses;
    if (event->fd < 0)
        return;
    access_close_signaller(&event->fd);
    event->fd = -1;
    event->closed_ns = monotonic_ns();
    uses[event->use].open_count--;
    target->channel->events_open =
        uses[EVENT_FAST].open_count + uses[EVENT_OFF_TICK].open_count > 0;
}

static void close_all(struct target *target, enum event_use use)
{
    FOR_EACH_SIGNALLER (event, target)
        if (event->use == use)
            close_event(target, event);
    target->signallers.uses[use].period_ns = 0;
}

/* The gatherer's own process waits for it to close the events before exec. Another cannot be sure
 * of an answer, so its events must end by themselves, as they can from Linux 5.13. So must those
 * that nobody asked for. */
static int open_counter(const struct target *target, enum event_use use, pid_t tid, int signal)
{
    const struct perf_event_attr attributes = {
        .size = sizeof attributes,
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_TASK_CLOCK,
        .sample_period = event_real_period_ns(target->signallers.uses[use].period_ns),
        .wakeup_events = 1,
        .disabled = 1,
        .exclude_kernel = 1,
        .exclude_hv = 1,
        .remove_on_exec = use == EVENT_OFF_TICK || !target->unwinder.space.is_own};
    if (!target_may_open_events(target))
        return -EPERM;
    const int fd = access_open_signaller(&attributes, tid, signal);
    return fd < 0 ? -errno : fd;
}

/* Events that nobody asked for leave half of the descriptors. */
static bool has_room_for(enum event_use use, int fd)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    return (rlim_t)fd + SPARE_FDS <= limit.rlim_cur / (use == EVENT_OFF_TICK ? 2 : 1);
}

static bool is_taken(const struct target *target, int fd)
{
    FOR_EACH_SIGNALLER (event, target)
        if (event->fd >= 0 && shared_part(target, event->fd) == shared_part(target, fd))
            return true;
    return false;
}

/* See struct channel. Opening can take long, so it is done before the process has to wait. */
static void start(struct target *target, const struct signaller *event, uint16_t slot, int *fd)
{
    struct channel *const channel = target->channel;
    struct signaller_use *const use = &target->signallers.uses[event->use];
    struct signal_event *const shared = shared_part(target, *fd);
    shared->period_ns = use->period_ns;
    shared->use = event->use;
    shared->taken = shared->lost = 0;
    shared->slot = slot;
    shared->used = channel->has_had_event = true;
    channel->signalling = true;
    if (!channel->refuses_signals && !channel->signal_lost &&
        buffer_append(&target->signallers.list, event, sizeof *event) == 0) {
        channel->events_open = true;
        use->open_count++;
        access_refresh_signaller(take_fd(fd), credit_of(use));
    }
    channel->signalling = false;
}

bool signallers_are_available(const struct target *target, enum event_use use)
{
    const struct signaller_use *const state = &target->signallers.uses[use];
    return state->period_ns > 0 && target->gatherer->now_ns >= state->refused_until_ns &&
           state->open_count < EVENTS_MAX && !target->channel->refuses_signals &&
           (use == EVENT_FAST ||
            (state->open_count + 1) * credit_of(state) <= cpu_timers_spare(target));
}

void signallers_open(struct target *target, enum event_use use, const struct target_thread *thread)
{
    struct channel *const channel = target->channel;
    const int signal = channel->signal;
    if (!channel->overflow_guarded && target_may_open_events(target))
        target->operations->run_errand(target, (union errand){{.kind = ERRAND_GUARD_OVERFLOW}});
    /* The clock shows that the thread is really this process's. */
    if (signal < SIGRTMIN || signal > SIGRTMAX ||
        target->operations->thread_cpu_ns(target, thread->tid) < 0 ||
        (use == EVENT_OFF_TICK && (channel->handles_sigio || channel->handles_signal)))
        return;
    CLEANUP(access_close_signaller) int fd = open_counter(target, use, thread->tid, signal);
    const int64_t now_ns = monotonic_ns();
    if (fd < 0 ? fd != -ESRCH : !has_room_for(use, fd))
        target->signallers.uses[use].refused_until_ns = now_ns + REFUSAL_NS;
    else if (fd >= 0 && channel->overflow_guarded && !is_taken(target, fd))
        start(target,
              &(struct signaller){fd, use, thread->tid, thread->inner_tid, now_ns,
                                  .active_ns = now_ns},
              thread->slot, &fd);
}

void signallers_close(struct target *target, enum event_use use, const struct target_thread *thread)
{
    FOR_EACH_SIGNALLER (event, target)
        if (event->use == use && event->tid == thread->tid)
            close_event(target, event);
}

const struct signaller *signallers_find(const struct target *target, enum event_use use,
                                        pid_t inner_tid)
{
    const struct signaller *found = NULL;
    FOR_EACH_SIGNALLER (event, target)
        if (event->use == use && event->inner_tid == inner_tid)
            found = event;
    return found;
}

static void report_lost(struct target *target, const struct target_thread *thread, uint32_t count)
{
    const frame_t frame = frame_marker(MARKER_LOST);
    struct sample sample = {.kind = PROFILE_CPU,
                            .pid = target->pid,
                            .time_ns = target->gatherer->now_ns,
                            .stream = CPU_STREAM_FAST,
                            .values = {count * target->signallers.uses[EVENT_FAST].period_ns},
                            .frames = &frame,
                            .frame_count = 1};
    struct thread_details details;
    target_read_thread(target, thread, &details);
    memcpy(sample.thread, details.name, sizeof sample.thread);
    target->gatherer->counters.values[COUNTER_SAMPLES_LOST] += count;
    cpu_add(target, NULL, &sample, 0, 0);
}

static void renew(struct target *target, struct signaller *event)
{
    struct signal_event *const shared = shared_part(target, event->fd);
    const struct signaller_use *const use = &target->signallers.uses[event->use];
    const struct target_thread *const thread = thread_table_find(&target->threads, event->tid);
    const uint32_t credit = (uint32_t)credit_of(use);
    const uint32_t taken = atomic_exchange(&shared->taken, 0);
    const uint32_t lost = atomic_exchange(&shared->lost, 0);
    if (lost > 0 && thread && event->use == EVENT_FAST)
        report_lost(target, thread, MINIMUM(lost, credit));
    if (taken > 0) {
        event->active_ns = target->gatherer->now_ns;
        access_refresh_signaller(event->fd, (int)MINIMUM(taken, credit));
    }
    if (!thread || target->gatherer->now_ns - event->active_ns > IDLE_NS + use->period_ns)
        close_event(target, event);
}

static void forget_closed(struct target *target)
{
    struct signaller *const events = target->signallers.list.data;
    size_t count = 0;
    FOR_EACH_SIGNALLER (event, target)
        if (event->fd >= 0 || target->gatherer->now_ns - event->closed_ns < REMEMBER_NS)
            events[count++] = *event;
    const bool was_last = count == 0 && target->signallers.list.size > 0;
    target->signallers.list.size = count * sizeof *events;
    /* The host's own descriptors may send the signal too, with the same numbers. */
    if (was_last && target->channel->handles_signal && !target->channel->errand_event_open)
        for (size_t i = 0; i < SIGNAL_EVENTS_MAX; i++)
            target->channel->signal_events[i].used = false;
}

void signallers_tick(struct target *target, enum event_use use, int64_t period_ns)
{
    struct signaller_use *const state = &target->signallers.uses[use];
    if (period_ns > 0 &&
        (target->gatherer->now_ns < target->signallers.paused_until_ns ||
         !cpu_timers_budget_is_current(target) || cpu_timers_spare(target) < SPARE_TIMERS_MIN))
        period_ns = 0;
    if (period_ns != state->period_ns) {
        close_all(target, use);
        *state = (struct signaller_use){period_ns, .refused_until_ns = 0};
    }
    FOR_EACH_SIGNALLER (event, target)
        if (event->use == use && event->fd >= 0 && period_ns > 0)
            renew(target, event);
    forget_closed(target);
}

void signallers_pause(struct target *target)
{
    for (enum event_use use = 0; use < EVENT_USE_COUNT; use++)
        close_all(target, use);
    target->signallers.paused_until_ns = monotonic_ns() + PAUSE_NS;
}

void signallers_free(struct target *target)
{
    signallers_pause(target);
    signallers_forget(target);
}

void signallers_forget(struct target *target)
{
    buffer_free(&target->signallers.list);
    target->signallers = (struct signallers){0};
}
