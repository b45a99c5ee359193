#include "collector/sample/fast.h"

#include "collector/base/clock.h"
#include "collector/base/raw_syscall.h"
#include "collector/sample/capture.h"
#include "collector/sample/fast_events.h"
#include "collector/sample/timers.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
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
};

static struct {
    int64_t period_ns;
    int64_t paused_until_ns;
    bool refused;
    int limit; /* one past the highest descriptor that has had an event */
    int count;
    _Atomic bool wanted;
} fast;

static void close_event(struct fast_event *event)
{
    close((int)(event - fast_events));
    event->open = false;
    event->closed_ns = monotonic_ns();
    fast.count--;
}

static void close_all(void)
{
    for (int fd = 0; fd < fast.limit; fd++)
        if (fast_events[fd].open)
            close_event(&fast_events[fd]);
}

static int open_counter(pid_t tid)
{
    struct perf_event_attr attributes = {.size = sizeof attributes,
                                         .type = PERF_TYPE_SOFTWARE,
                                         .config = PERF_COUNT_SW_TASK_CLOCK,
                                         .sample_period = (uint64_t)fast.period_ns,
                                         .wakeup_events = 1,
                                         .disabled = 1,
                                         .exclude_kernel = 1,
                                         .exclude_hv = 1};
    return (int)RAW_SYSCALL(SYS_perf_event_open, &attributes, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
}

static void open_event(struct collection *collection, struct thread *thread, pid_t tid)
{
    CLEANUP(close_fd) int fd = open_counter(tid);
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    const struct f_owner_ex owner = {F_OWNER_TID, tid};
    fast.refused = fd < 0 && fd != -ESRCH;
    if (fd < 0 || fd >= FAST_FDS_MAX || (rlim_t)fd + SPARE_FDS > limit.rlim_cur ||
        fcntl(fd, F_SETSIG, registry.signal) < 0 || fcntl(fd, F_SETOWN_EX, &owner) < 0 ||
        fcntl(fd, F_SETFL, O_ASYNC) < 0)
        return;
    collection->guard_signal_overflow();
    struct fast_event *const event = &fast_events[fd];
    event->period_ns = fast.period_ns;
    event->taken = 0;
    event->thread = thread;
    event->open = true;
    event->tid = tid;
    event->opened_ns = event->active_ns = monotonic_ns();
    fast.limit = MAXIMUM(fast.limit, fd + 1);
    fast.count++;
    ioctl(take_fd(&fd), PERF_EVENT_IOC_REFRESH, CREDIT_NS / fast.period_ns);
}

static const struct fast_event *event_of(pid_t tid)
{
    const struct fast_event *found = NULL;
    for (int fd = 0; fd < fast.limit; fd++)
        if (fast_events[fd].tid == tid && (!found || fast_events[fd].opened_ns > found->opened_ns))
            found = &fast_events[fd];
    return found;
}

void fast_classify(struct collection *collection, struct sample *sample,
                   const struct record *record)
{
    if (record->values[1] != 0) {
        sample->stream = CPU_STREAM_FAST;
        sample->values[0] = record->values[1];
        sample->values[1] = 0;
        return;
    }
    const struct fast_event *const event = record->tid ? event_of(record->tid) : NULL;
    if (event && sample->time_ns >= event->opened_ns &&
        (event->open || sample->time_ns < event->closed_ns))
        sample->stream = CPU_STREAM_SLOW;
    if (fast.period_ns == 0 || fast.refused || fast.count >= EVENTS_MAX || (event && event->open) ||
        record->leaf != MARKER_NONE)
        return;
    FOR_EACH_THREAD (thread)
        if (thread_state(thread) == THREAD_LIVE && thread->tid == record->tid)
            open_event(collection, thread, record->tid);
}

static void report_lost(struct collection *collection, const struct fast_event *event,
                        uint32_t count)
{
    const frame_t frame = frame_marker(MARKER_LOST);
    struct sample sample = {.kind = PROFILE_CPU,
                            .pid = collection->pid,
                            .time_ns = collection->now_ns,
                            .stream = CPU_STREAM_FAST,
                            .values = {count * event->period_ns},
                            .frames = &frame,
                            .frame_count = 1};
    thread_get_name(event->thread, sample.thread);
    collection->counters.values[COUNTER_SAMPLES_LOST] += count;
    collection->sink.add(&sample);
}

static void renew(struct collection *collection, struct fast_event *event)
{
    const uint32_t taken = atomic_exchange(&event->taken, 0);
    const uint32_t lost = atomic_exchange(&event->lost, 0);
    if (lost > 0)
        report_lost(collection, event, lost);
    if (taken > 0) {
        event->active_ns = collection->now_ns;
        ioctl((int)(event - fast_events), PERF_EVENT_IOC_REFRESH, taken);
    }
    if (event->thread->tid != event->tid || thread_state(event->thread) != THREAD_LIVE ||
        collection->now_ns - event->active_ns > IDLE_NS)
        close_event(event);
}

int64_t fast_tick(struct collection *collection, int hz)
{
    const bool possible = hz > 0 && collection->now_ns >= fast.paused_until_ns &&
                          !timers_budget_is_stale() && timers_spare() >= SPARE_TIMERS_MIN;
    const int64_t period_ns = possible ? SECOND_NS / hz : 0;
    if (period_ns != fast.period_ns) {
        close_all();
        fast.wanted = period_ns > 0;
        fast.period_ns = period_ns;
        fast.refused = period_ns > 0 && proc_may_be_filtered(collection->unwinder.space.proc);
    }
    for (int fd = 0; fd < fast.limit; fd++)
        if (fast_events[fd].open)
            renew(collection, &fast_events[fd]);
    return hz > 0 && !fast.refused ? collection->now_ns + INTERVAL_NS : NO_DEADLINE;
}

bool fast_is_running(void)
{
    return fast.wanted;
}

void fast_pause(void)
{
    close_all();
    fast.period_ns = 0;
    fast.wanted = false;
    fast.paused_until_ns = monotonic_ns() + PAUSE_NS;
}

/* The descriptors have gone with the collector. */
void fast_reset(void)
{
    for (int fd = 0; fd < fast.limit; fd++) {
        fast_events[fd].open = false;
        fast_events[fd].tid = 0;
    }
    fast = (__typeof__(fast)){0};
}
