#include "collector/gather/cpu_timers.h"

#include "collector/gather/census.h"
#include "collector/gather/drain.h"
#include "collector/gather/fast.h"
#include "collector/gather/off_tick_events.h"

#include <sys/resource.h>

enum {
    /* A thread this far behind its timer is not taking the signal. */
    OVERDUE_NS = 100 * MILLISECOND_NS,
    SLOWEST_TICK_NS = 10 * MILLISECOND_NS,
    RUNNING_THREADS_MAX = 16,
    /* This may be more than there can be threads, since perf events need some to be spare. */
    ALLOWED_MAX = 8192,
    QUOTA_DIVISOR = 4, /* we take a quarter of what the user's other processes leave */
    YOUNG_INTERVAL_NS = 100 * MILLISECOND_NS,
};

#define BUDGET_INTERVAL_NS (5 * SECOND_NS)

static int timer_count(const struct channel *channel)
{
    const int32_t count = channel->timers.count;
    return MINIMUM(MAXIMUM(count, 0), (int)THREADS_MAX);
}

int cpu_timers_spare(const struct target *target)
{
    const struct channel *const channel = target->channel;
    const int32_t allowed = channel->signal_lost ? 0 : channel->timers.allowed;
    return MINIMUM(MAXIMUM(allowed, 0), (int)ALLOWED_MAX) - timer_count(channel);
}

bool cpu_timers_budget_is_current(const struct target *target)
{
    struct rlimit limit;
    const pid_t pid = target->unwinder.space.is_own ? 0 : target->pid;
    return target->timers.budgeted_ns != 0 &&
           (prlimit(pid, RLIMIT_SIGPENDING, NULL, &limit) < 0 ||
            timer_limit(limit.rlim_cur) == target->channel->timers.limit);
}

static void check_budget(struct target *target)
{
    struct channel_timers *const timers = &target->channel->timers;
    const int64_t now_ns = monotonic_ns();
    if (cpu_timers_budget_is_current(target) &&
        now_ns - target->timers.budgeted_ns < BUDGET_INTERVAL_NS)
        return;
    target->timers.budgeted_ns = now_ns;
    const char *const status = target_read_file(target, "status");
    const char *const field = status ? proc_field(status, "SigQ") : NULL;
    char *slash = NULL;
    const uint64_t queued = field ? strtoull(field, &slash, 10) : 0;
    struct rlimit limit = {.rlim_cur = timers->limit};
    if (slash && *slash == '/')
        limit.rlim_cur = strtoull(slash + 1, NULL, 10);
    else if (target->unwinder.space.is_own)
        getrlimit(RLIMIT_SIGPENDING, &limit);
    limit.rlim_cur = timer_limit(limit.rlim_cur);
    const uint64_t others = queued - MINIMUM(queued, (uint64_t)timer_count(target->channel));
    const uint64_t left = limit.rlim_cur - MINIMUM(limit.rlim_cur, others);
    timers->allowed = (int32_t)MINIMUM(left / QUOTA_DIVISOR, (uint64_t)ALLOWED_MAX);
    timers->limit = limit.rlim_cur;
}

static bool needs_new_period(const struct target *target, const struct thread_slot *slot)
{
    return slot->period_ns != target->timers.period_ns &&
           (slot->timer == NO_TIMER || !target->operations->retimes_itself);
}

/* Charges the periods that are due at a time on the thread's clock. Returns whether any were. */
static bool settle(struct thread_slot *slot, const struct target_thread *thread, int64_t cpu_ns)
{
    if (!lock_try(&slot->lock))
        return false;
    const bool same_thread = slot_state(slot) == THREAD_LIVE && slot->tid == thread->inner_tid;
    const int64_t unsampled_ns = same_thread ? slot_settle(slot, cpu_ns) : 0;
    slot->unsampled_ns += unsampled_ns;
    lock_release(&slot->lock);
    return unsampled_ns > 0;
}

struct sweep {
    int spare;
    uint32_t wanted; /* timers that busy threads are still waiting for */
};

static void run_errand(struct target *target, const struct target_thread *thread,
                       enum errand_kind kind, bool may_signal)
{
    target->operations->run_errand(
        target, (union errand){{.kind = kind, .may_signal = may_signal, .slot = thread->slot}});
}

static void sweep_thread(struct target *target, struct target_thread *thread, struct sweep *sweep)
{
    struct thread_slot *const slot = target_slot(target, thread);
    const int64_t cpu_ns = target->operations->thread_cpu_ns(target, thread->tid);
    if (cpu_ns < 0)
        return;
    const bool busy = cpu_ns != thread->seen_cpu_ns;
    thread->seen_cpu_ns = cpu_ns;
    if (!slot) {
        target->unsampled_threads += busy;
        return;
    }
    const bool had_timer = slot->timer != NO_TIMER, retime = needs_new_period(target, slot);
    const bool overdue = settle(slot, thread, had_timer ? cpu_ns - OVERDUE_NS : cpu_ns);
    if (busy && had_timer)
        off_tick_events_note_clock(target, thread, cpu_ns);
    bool has_timer = had_timer;
    if (had_timer && (sweep->spare < 0 || (!busy && sweep->wanted > 0))) {
        run_errand(target, thread, ERRAND_STOP_TIMER, false);
        sweep->wanted -= sweep->wanted > 0;
        sweep->spare++;
        has_timer = false;
    }
    const bool wants_timer = retime || (!had_timer && busy);
    const bool may_signal = wants_timer && census_may_signal(target, thread);
    const bool gets_timer = may_signal && (has_timer || sweep->spare > 0);
    if (retime || gets_timer)
        run_errand(target, thread, ERRAND_START_TIMER, gets_timer);
    sweep->spare -= gets_timer && !has_timer;
    has_timer |= gets_timer;
    if (target->timers.period_ns == 0)
        return;
    /* An errand that was only posted may never be run. */
    target->unsampled_threads += slot->timer == NO_TIMER ? busy
                                                         : had_timer && overdue && !retime &&
                                                               !off_tick_events_has(target, thread);
    target->timers.wanting += !has_timer && busy && may_signal;
}

/* Charges what is overdue, and moves scarce timers from idle threads to busy ones. */
static void sweep(struct target *target)
{
    struct sweep sweep = {cpu_timers_spare(target), target->timers.wanting};
    target->unsampled_threads = target->timers.wanting = 0;
    census_match_slots(target);
    if (target->channel->stopped)
        return;
    FOR_EACH_TARGET_THREAD (thread, &target->threads)
        sweep_thread(target, thread, &sweep);
}

static bool needs_sweep(struct target *target)
{
    census_match_slots(target);
    FOR_EACH_TARGET_THREAD (thread, &target->threads) {
        if (thread->slot == NO_SLOT)
            continue;
        const struct thread_slot *const slot = &target->channel->threads[thread->slot];
        if (needs_new_period(target, slot) ||
            (target->timers.period_ns > 0 && slot->timer == NO_TIMER))
            return true;
    }
    return cpu_timers_spare(target) < 0 || target->unsampled_threads > 0;
}

/* Periods that are about to fall due, or whose signal is waiting for the tick. */
static int64_t pending_ns(const struct target *target)
{
    const uint64_t threads = target->threads.count;
    int64_t root = 1;
    while ((uint64_t)(root * root) < threads)
        root++;
    return 2 * (root - 1) * target->timers.period_ns +
           (int64_t)target->unsampled_threads * OVERDUE_NS +
           (int64_t)MINIMUM(threads, (uint64_t)RUNNING_THREADS_MAX) * SLOWEST_TICK_NS;
}

static void check_balance(struct target *target, bool swept)
{
    struct cpu_times times;
    if (!target->operations->read_times(target, &times))
        return;
    drain_in_passing(target);
    const int64_t period_ns = target->timers.period_ns;
    if (!swept && period_ns > 0 && target->balance.open &&
        cpu_balance_missing_ns(&target->balance, &times) > pending_ns(target) + 2 * period_ns) {
        sweep(target);
        drain_in_passing(target);
    }
    /* With a backlog, what seems to be missing is still in the rings. */
    if (!target->channel->pending || !target->flooded)
        cpu_balance_check(
            target, &times,
            &(struct cpu_margin){period_ns, pending_ns(target), .marker = MARKER_UNSAMPLED});
}

/* Returns whether the period has changed. */
static bool follow_demand(struct target *target)
{
    const int hz = target->gatherer->demand.hz[PROFILE_CPU];
    const int64_t period_ns = hz > 0 ? SECOND_NS / hz : 0;
    const bool changed = period_ns != target->channel->timers.period_ns;
    /* Time from while nobody was watching is owed to no profile. */
    if (period_ns > 0 && target->timers.was_off)
        target->balance.open = false;
    target->channel->timers.period_ns = target->timers.period_ns = period_ns;
    target->timers.was_off = period_ns == 0;
    return changed;
}

int64_t cpu_timers_tick(struct target *target, bool routine)
{
    const bool changed = follow_demand(target);
    if (routine)
        target->operations->refresh_code(target);
    if (changed || routine) {
        /* Most processes that are this young end before they need more than their first budget. */
        if (target->timers.period_ns > 0 && target->interval_ns > YOUNG_INTERVAL_NS)
            check_budget(target);
        off_tick_events_tick(target);
        const bool sweeps = needs_sweep(target);
        if (sweeps)
            sweep(target);
        check_balance(target, sweeps);
    }
    const int64_t fast_ns = fast_tick(target), kernel_ns = kernel_stacks_tick(target);
    return MINIMUM(fast_ns, kernel_ns);
}

static void explain_unsampled(struct target *target)
{
    const struct channel *const channel = target->channel;
    if (channel->stopped)
        target_note(target, PROFILE_CPU,
                    "process %d has stopped its profiler, by pprofd_stop or for a seccomp filter, "
                    "so its time is [unsampled]",
                    target->pid);
    else if (channel->signal_lost)
        target_note(target, PROFILE_CPU,
                    "process %d is being debugged or uses signal %d itself, so its time is "
                    "[unsampled]: choose another "
                    "with --signal, or if it takes them all, as Go does without cgo, use `pprofd "
                    "run --supervise` or `pprofd attach`",
                    target->pid, channel->signal);
    else if (target->threads.count == target->threads.capacity)
        target_note(target, PROFILE_CPU,
                    "only %u threads of process %d are sampled, so the time of any more is "
                    "[unsampled]",
                    target->threads.capacity, target->pid);
    else if (target->timers.wanting > 0)
        target_note(target, PROFILE_CPU,
                    "threads of process %d have no timer, so their time is [unsampled]: raise its "
                    "limit on pending signals (ulimit -i)",
                    target->pid);
    else if (target->ticks.is_in_step && target->signallers.uses[EVENT_OFF_TICK].open_count == 0)
        target_note(target, PROFILE_CPU,
                    "process %d runs in step with the kernel's tick, so its samples are missing or "
                    "fall on the same code: sampling off the tick needs perf events "
                    "(kernel.perf_event_paranoid at most 2, no seccomp filter), and --clock auto "
                    "or hz above %d",
                    target->pid, kernel_tick_hz());
    else if (target->unsampled_threads > 0)
        target_note(target, PROFILE_CPU,
                    "threads of process %d block the sampling signal in a way that pprofd cannot "
                    "undo%s, so their time is [unsampled]",
                    target->pid,
                    target->operations->retimes_itself
                        ? ", were started behind its back, or handle the signal themselves (choose "
                          "another with --signal)"
                        : "");
}

void cpu_timers_flush(struct target *target, const struct flush *flush)
{
    if (!flush_wants(flush, PROFILE_CPU))
        return;
    if (!target->timers.was_off)
        follow_demand(target);
    /* A process that is on its way out runs on without its timers. */
    if (flush->round == 0)
        explain_unsampled(target);
    sweep(target);
    check_balance(target, true);
    drain_in_passing(target);
    if (flush->round != 0)
        explain_unsampled(target);
}
