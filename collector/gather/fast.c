#include "collector/gather/fast.h"

#include "collector/base/access.h"
#include "collector/gather/cpu.h"
#include "collector/gather/cpu_timers.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/resource.h>

enum {
    EVENTS_MAX = 256,
    SPARE_FDS = 32,
    SPARE_TIMERS_MIN = 1024, /* as a sign that the user's quota of queued signals is ample */
    INTERVAL_NS = 20 * MILLISECOND_NS,
    /* An event switches itself off after this much time's worth of signals that were not handled,
     * so that a thread which blocks them cannot use up the quota. */
    CREDIT_NS = 500 * MILLISECOND_NS,
    IDLE_NS = 2 * SECOND_NS,
    PAUSE_NS = SECOND_NS,
    REMEMBER_NS = 2 * SECOND_NS, /* a closed event, for the timer samples still on their way */
};

struct event {
    int fd; /* from access_open_signaller, or -1 once it is closed */
    pid_t tid;
    pid_t inner_tid;
    int64_t opened_ns;
    int64_t closed_ns;
    int64_t active_ns;
};

#define FOR_EACH_ENTRY(each, fast)                                                                 \
    for (struct event *each = (fast)->events.data;                                                 \
         (size_t)((char *)each - (char *)(fast)->events.data) < (fast)->events.size; each++)

static struct fast_event *shared_part(const struct target *target, int fd)
{
    return &target->channel->fast_events[fd % FAST_EVENTS_MAX];
}

static void close_event(struct fast *fast, struct event *event)
{
    if (event->fd < 0)
        return;
    access_close_signaller(&event->fd);
    event->fd = -1;
    event->closed_ns = monotonic_ns();
    fast->open_count--;
}

static void close_all(struct target *target)
{
    FOR_EACH_ENTRY (event, &target->fast)
        close_event(&target->fast, event);
    target->fast.period_ns = 0;
    target->channel->fast_running = false;
}

/* The gatherer's own process waits for it to close the events before exec. Another cannot be sure
 * of an answer, so its events must end by themselves, as they can from Linux 5.13. */
static int open_counter(const struct target *target, pid_t tid, int signal)
{
    const struct perf_event_attr attributes = {.size = sizeof attributes,
                                               .type = PERF_TYPE_SOFTWARE,
                                               .config = PERF_COUNT_SW_TASK_CLOCK,
                                               .sample_period = (uint64_t)target->fast.period_ns,
                                               .wakeup_events = 1,
                                               .disabled = 1,
                                               .exclude_kernel = 1,
                                               .exclude_hv = 1,
                                               .remove_on_exec = !target->unwinder.space.is_own};
    const int fd = access_open_signaller(&attributes, tid, signal);
    return fd < 0 ? -errno : fd;
}

static bool has_room_for(struct fast *fast, int fd)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    FOR_EACH_ENTRY (event, fast)
        if (event->fd >= 0 && event->fd % FAST_EVENTS_MAX == fd % FAST_EVENTS_MAX)
            return false;
    return (rlim_t)fd + SPARE_FDS <= limit.rlim_cur;
}

static void open_event(struct target *target, const struct target_thread *thread)
{
    struct fast *const fast = &target->fast;
    struct channel *const channel = target->channel;
    const int signal = channel->signal;
    if (!channel->overflow_guarded)
        target->operations->run_errand(target, (union errand){{.kind = ERRAND_GUARD_OVERFLOW}});
    /* The clock shows that the thread is really this process's. */
    if (!channel->overflow_guarded || signal < SIGRTMIN || signal > SIGRTMAX ||
        target->operations->thread_cpu_ns(target, thread->tid) < 0)
        return;
    CLEANUP(access_close_signaller) int fd = open_counter(target, thread->tid, signal);
    fast->refused = fd < 0 && fd != -ESRCH;
    const int64_t now_ns = monotonic_ns();
    const struct event event = {fd, thread->tid, thread->inner_tid, now_ns, .active_ns = now_ns};
    if (fd < 0 || !has_room_for(fast, fd) || buffer_append(&fast->events, &event, sizeof event) < 0)
        return;
    struct fast_event *const shared = shared_part(target, fd);
    shared->period_ns = fast->period_ns;
    shared->taken = shared->lost = 0;
    shared->slot = thread->slot;
    atomic_store_explicit(&shared->used, true, memory_order_release);
    fast->open_count++;
    access_refresh_signaller(take_fd(&fd), (int)(CREDIT_NS / fast->period_ns));
}

/* The latest. */
static const struct event *event_of(struct fast *fast, pid_t inner_tid)
{
    const struct event *found = NULL;
    FOR_EACH_ENTRY (event, fast)
        if (event->inner_tid == inner_tid)
            found = event;
    return found;
}

void fast_classify(struct target *target, const struct target_thread *thread,
                   const struct record *record, struct sample *sample)
{
    struct fast *const fast = &target->fast;
    sample->values[1] = 0;
    if (record->values[1] != 0) {
        sample->stream = CPU_STREAM_FAST;
        sample->values[0] = record->values[1];
        return;
    }
    const struct event *const event = event_of(fast, record->tid);
    const bool has_event = event && event->fd >= 0;
    if (event && sample->time_ns >= event->opened_ns &&
        (has_event || sample->time_ns < event->closed_ns))
        sample->stream = CPU_STREAM_SLOW;
    if (thread && !has_event && record->leaf == MARKER_NONE && fast->period_ns > 0 &&
        !fast->refused && fast->open_count < EVENTS_MAX && !target->channel->refuses_signals)
        open_event(target, thread);
}

static void report_lost(struct target *target, const struct target_thread *thread, uint32_t count)
{
    const frame_t frame = frame_marker(MARKER_LOST);
    struct sample sample = {.kind = PROFILE_CPU,
                            .pid = target->pid,
                            .time_ns = target->gatherer->now_ns,
                            .stream = CPU_STREAM_FAST,
                            .values = {count * target->fast.period_ns},
                            .frames = &frame,
                            .frame_count = 1};
    struct thread_details details;
    target_read_thread(target, thread, &details);
    memcpy(sample.thread, details.name, sizeof sample.thread);
    target->gatherer->counters.values[COUNTER_SAMPLES_LOST] += count;
    cpu_add(target, NULL, &sample, 0, 0);
}

static void renew(struct target *target, struct event *event)
{
    struct fast_event *const shared = shared_part(target, event->fd);
    const struct target_thread *const thread = thread_table_find(&target->threads, event->tid);
    const uint32_t credit = (uint32_t)(CREDIT_NS / target->fast.period_ns);
    const uint32_t taken = atomic_exchange(&shared->taken, 0);
    const uint32_t lost = atomic_exchange(&shared->lost, 0);
    if (lost > 0 && thread)
        report_lost(target, thread, MINIMUM(lost, credit));
    if (taken > 0) {
        event->active_ns = target->gatherer->now_ns;
        access_refresh_signaller(event->fd, (int)MINIMUM(taken, credit));
    }
    if (!thread || target->gatherer->now_ns - event->active_ns > IDLE_NS)
        close_event(&target->fast, event);
}

static void forget_closed(struct fast *fast, int64_t now_ns)
{
    struct event *const events = fast->events.data;
    size_t count = 0;
    FOR_EACH_ENTRY (event, fast)
        if (event->fd >= 0 || now_ns - event->closed_ns < REMEMBER_NS)
            events[count++] = *event;
    fast->events.size = count * sizeof *events;
}

int64_t fast_tick(struct target *target)
{
    struct fast *const fast = &target->fast;
    const int hz = target->gatherer->demand.fast_hz;
    const int64_t now_ns = target->gatherer->now_ns;
    const bool possible = hz > 0 && now_ns >= fast->paused_until_ns &&
                          cpu_timers_budget_is_current(target) &&
                          cpu_timers_spare(target) >= SPARE_TIMERS_MIN;
    const int64_t period_ns = possible ? SECOND_NS / hz : 0;
    if (period_ns != fast->period_ns) {
        close_all(target);
        target->channel->fast_running = period_ns > 0;
        fast->period_ns = period_ns;
        /* Inside a host, merely trying may be fatal. */
        fast->refused = period_ns > 0 && target->unwinder.space.is_own &&
                        proc_may_be_filtered(target->gatherer->proc);
    }
    FOR_EACH_ENTRY (event, fast)
        if (event->fd >= 0 && period_ns > 0)
            renew(target, event);
    forget_closed(fast, now_ns);
    return hz > 0 && !fast->refused ? now_ns + INTERVAL_NS : NO_DEADLINE;
}

void fast_pause(struct target *target)
{
    close_all(target);
    target->fast.paused_until_ns = monotonic_ns() + PAUSE_NS;
}

void fast_free(struct target *target)
{
    if (target->channel)
        close_all(target);
    fast_after_fork(target);
}

void fast_after_fork(struct target *target)
{
    buffer_free(&target->fast.events);
    target->fast = (struct fast){0};
}
