/* The collector's side of the CPU profile: it keeps the timers at the wanted rate and within their
 * budget, and checks the samples against the kernel's clocks so that no time goes missing. */
#include "collector/base/clock.h"
#include "collector/sample/census.h"
#include "collector/sample/drain.h"
#include "collector/sample/fast.h"
#include "collector/sample/timers.h"
#include "collector/sample/wall.h"

enum {
    /* A thread this far behind its timer is not taking the signal. */
    OVERDUE_NS = 100 * MILLISECOND_NS,
    SLOWEST_TICK_NS = 10 * MILLISECOND_NS,
    RUNNING_THREADS_MAX = 16,
};

#define BUDGET_INTERVAL_NS (5 * SECOND_NS)

static struct {
    int64_t period_ns;
    /* The host's CPU time less what profiles hold, when we last agreed. */
    int64_t offset_ns;
    bool has_offset;
    int64_t own_ns[OWN_THREADS_MAX];
    pid_t own_tids[OWN_THREADS_MAX];
    int64_t own_total_ns;
    int64_t budgeted_ns;
    uint32_t wanting; /* busy threads that found no timer at the last sweep */
} cpu;

static void count_own_time(struct collection *collection)
{
    for (size_t i = 0; i < OWN_THREADS_MAX; i++) {
        const pid_t tid = collection->own_threads[i];
        const int64_t now_ns = tid ? clock_ns(thread_cpu_clock(tid)) : -1;
        if (now_ns < 0)
            continue;
        const int64_t spent_ns = now_ns - (tid == cpu.own_tids[i] ? cpu.own_ns[i] : 0);
        collection->counters.values[COUNTER_PROFILER_NS] += (uint64_t)spent_ns;
        cpu.own_total_ns += spent_ns;
        cpu.own_tids[i] = tid;
        cpu.own_ns[i] = now_ns;
    }
}

/* Returns whether the thread is using the CPU without being sampled. */
static bool sweep_thread(struct collection *collection, struct thread *thread, uint32_t *wanted)
{
    const int64_t now_ns = clock_ns(thread_cpu_clock(thread->tid));
    if (now_ns < 0)
        return false;
    const bool busy = now_ns != thread->seen_cpu_ns;
    const bool timed = thread->timer != NO_TIMER;
    thread->seen_cpu_ns = now_ns;

    const bool retime = thread->period_ns != cpu.period_ns;
    const bool revoke = timed && (timers_spare() < 0 || (!busy && *wanted > 0));
    const int64_t unsampled_ns =
        timer_settle(thread, timed && !retime && !revoke ? now_ns - OVERDUE_NS : now_ns);
    thread->unsampled_ns += unsampled_ns;
    if (revoke) {
        timer_remove(thread);
        *wanted -= *wanted > 0;
    }
    const bool wants_timer = retime || (!timed && busy && timers_spare() > 0);
    const bool may_signal = wants_timer && census_may_signal(collection, thread);
    if (retime || may_signal)
        timer_start(thread, now_ns, now_ns, may_signal);
    return cpu.period_ns > 0 &&
           (thread->timer == NO_TIMER ? busy : timed && unsampled_ns > 0 && !retime);
}

/* Charges what is overdue, and moves scarce timers from idle threads to busy ones. */
static void sweep(struct collection *collection)
{
    uint32_t wanted = cpu.wanting;
    uint64_t unsampled = 0;
    cpu.wanting = 0;
    FOR_EACH_THREAD (thread) {
        if (thread_state(thread) != THREAD_LIVE || !lock_try(&thread->lock))
            continue;
        if (thread_state(thread) == THREAD_LIVE && sweep_thread(collection, thread, &wanted)) {
            unsampled++;
            cpu.wanting += thread->timer == NO_TIMER && census_may_signal(collection, thread);
        }
        lock_release(&thread->lock);
    }
    collection->counters.values[GAUGE_THREADS_UNSAMPLED] = unsampled;
}

static bool needs_sweep(const struct collection *collection)
{
    FOR_EACH_THREAD (thread)
        if (thread_state(thread) == THREAD_LIVE &&
            (thread->period_ns != cpu.period_ns ||
             (cpu.period_ns > 0 && thread->timer == NO_TIMER)))
            return true;
    return timers_spare() < 0 || collection->counters.values[GAUGE_THREADS_UNSAMPLED] > 0;
}

static void check_budget(struct collection *collection)
{
    const int64_t now_ns = monotonic_ns();
    if (!timers_budget_is_stale() && now_ns - cpu.budgeted_ns < BUDGET_INTERVAL_NS)
        return;
    cpu.budgeted_ns = now_ns;
    const bool read =
        proc_read(collection->unwinder.space.proc, &collection->text, "self/status") == 0;
    timers_budget(read ? collection->text.data : "");
}

/* The host's CPU time that is in no profile. It wanders around `offset_ns` as periods fall due. */
static int64_t uncounted_ns(struct collection *collection)
{
    const int64_t process_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    count_own_time(collection);
    drain_rings(collection);
    const uint64_t *const values = collection->counters.values;
    return process_ns - cpu.own_total_ns -
           (int64_t)(values[COUNTER_SAMPLED_NS] + values[COUNTER_UNSAMPLED_NS] +
                     values[COUNTER_LOST_NS]);
}

static int64_t tolerance_ns(const struct collection *collection)
{
    const uint64_t threads = collection->counters.values[GAUGE_THREADS];
    int64_t root = 1;
    while ((uint64_t)(root * root) < threads)
        root++;
    const int64_t stragglers = (int64_t)collection->counters.values[GAUGE_THREADS_UNSAMPLED];
    return (1 + 2 * root) * cpu.period_ns + stragglers * OVERDUE_NS +
           (int64_t)MINIMUM(1 + threads, (uint64_t)RUNNING_THREADS_MAX) * SLOWEST_TICK_NS;
}

/* Catches what no thread's timer can: threads that came and went unseen, or the end of a thread's
 * life, after it has left the registry. */
static void reconcile(struct collection *collection)
{
    int64_t uncounted = uncounted_ns(collection);
    if (!cpu.has_offset || cpu.period_ns == 0) {
        cpu.offset_ns = uncounted;
        cpu.has_offset = true;
    }
    if (uncounted - cpu.offset_ns > tolerance_ns(collection)) {
        sweep(collection);
        uncounted = uncounted_ns(collection);
    }
    const int64_t allowed_ns = tolerance_ns(collection);
    const int64_t excess_ns = uncounted - cpu.offset_ns - allowed_ns;
    if (excess_ns > 0 && cpu.period_ns > 0)
        drain_unseen_time(collection, NULL, MARKER_UNSAMPLED,
                          excess_ns / cpu.period_ns * cpu.period_ns);
    cpu.offset_ns = MINIMUM(cpu.offset_ns, uncounted + allowed_ns);
}

static void tend_timers(struct collection *collection, int hz, bool routine)
{
    const int64_t period_ns = hz > 0 ? SECOND_NS / hz : 0;
    const bool changed = period_ns != timers_period_ns();
    if (!changed && !routine)
        return;
    cpu.has_offset &= cpu.period_ns > 0;
    cpu.period_ns = period_ns;
    timers_set_period(period_ns);
    collection->counters.values[GAUGE_HZ] = (uint64_t)hz;
    if (period_ns > 0)
        check_budget(collection);
    if (needs_sweep(collection))
        sweep(collection);
    reconcile(collection);
}

static int64_t tick(struct collection *collection, const struct demand *demand, bool routine)
{
    tend_timers(collection, demand->hz[PROFILE_CPU], routine);
    return fast_tick(collection, demand->fast_hz);
}

static void take(struct collection *collection, const struct sample *sample,
                 const struct record *record)
{
    /* These are also the wall profile's stacks of the threads that are awake. */
    wall_take(collection, sample, record);
    struct sample classified = *sample;
    fast_classify(collection, &classified, record);
    collection->sink.add(&classified);
}

static void flush(struct collection *collection, const struct flush *request)
{
    if (!(request->kinds & 1U << PROFILE_CPU))
        return;
    cpu.period_ns = timers_period_ns();
    sweep(collection);
    reconcile(collection);
    const struct sink *const sink = &collection->sink;
    if (registry.signal_lost)
        sink_note(
            sink, PROFILE_CPU,
            "process %d uses signal %d itself, so its time is [unsampled]: choose another "
            "with --signal, or if it takes them all, as Go does without cgo, use `pprofd attach`",
            collection->pid, registry.signal);
    else if (cpu.wanting > 0)
        sink_note(sink, PROFILE_CPU,
                  "threads of process %d have no timer, so their time is [unsampled]: raise its "
                  "limit on pending signals (ulimit -i)",
                  collection->pid);
    else if (collection->counters.values[GAUGE_THREADS_UNSAMPLED] > 0)
        sink_note(sink, PROFILE_CPU,
                  "threads of process %d block the sampling signal in a way that pprofd cannot "
                  "undo, so their time is [unsampled]",
                  collection->pid);
}

static void reset(bool forked)
{
    (void)forked;
    cpu = (__typeof__(cpu)){0};
    fast_reset();
}

const struct source cpu_source = {
    .kinds = 1U << PROFILE_CPU, .take = take, .tick = tick, .flush = flush, .reset = reset};
