#include "collector/gather/tick_counts.h"

#include "collector/gather/target.h"

enum {
    USED_NS_MIN = 200 * MILLISECOND_NS,
    OWN_TIME_DIVISOR = 4,
    /* With this many, a count that is off by the factor below is over 4 deviations from chance. */
    JUDGED_TICKS = 100,
    IN_STEP_FACTOR = 2,
};

#define INTERVAL_NS_MAX (5 * SECOND_NS)

static void judge_step(struct tick_counts *counts, int64_t exact_ns, int64_t ticked_ns)
{
    counts->exact_ns += exact_ns;
    counts->ticked_ns += ticked_ns;
    const int64_t more_ns = MAXIMUM(counts->exact_ns, counts->ticked_ns);
    if (more_ns < JUDGED_TICKS * SECOND_NS / kernel_tick_hz())
        return;
    counts->is_in_step = more_ns > IN_STEP_FACTOR * MINIMUM(counts->exact_ns, counts->ticked_ns);
    counts->exact_ns = counts->ticked_ns = 0;
}

static bool is_due(const struct target *target, const struct cpu_times *times)
{
    const struct tick_counts *const counts = &target->ticks;
    const int64_t used_ns = times->exact_ns - counts->times.exact_ns;
    return counts->read_ns == 0 || target->gatherer->is_flushing || used_ns >= USED_NS_MIN ||
           (used_ns > MILLISECOND_NS && monotonic_ns() - counts->read_ns >= INTERVAL_NS_MAX) ||
           times->own_ns - counts->times.own_ns >= USED_NS_MIN / OWN_TIME_DIVISOR;
}

void tick_counts_check(struct target *target, const struct cpu_times *times)
{
    struct tick_counts *const counts = &target->ticks;
    const struct sink *const sink = &target->gatherer->sink;
    const pid_t pid = target->unwinder.space.is_own ? 0 : target->pid;
    if (!is_due(target, times))
        return;
    struct cpu_times now = *times;
    now.user_ticked_ns = clock_ns(process_cpu_clock(pid, CLOCK_USER_TICKS));
    now.ticked_ns = clock_ns(process_cpu_clock(pid, CLOCK_TICKS));
    const struct cpu_times used = cpu_times_since(&counts->times, &now);
    struct kernel_share share = {.since_ns = counts->read_ns,
                                 .until_ns = monotonic_ns(),
                                 .stacks_refused = target->kernel_stacks.are_refused};
    /* The ticks count the profiler's own threads too. */
    if (counts->read_ns != 0 && now.user_ticked_ns >= 0 && used.ticked_ns >= 0 &&
        used.own_ns <= used.exact_ns / OWN_TIME_DIVISOR) {
        judge_step(counts, used.exact_ns + used.own_ns, used.ticked_ns);
        share.total_ns = target->balance.user_only ? 0 : used.ticked_ns;
        share.system_ns = MINIMUM(MAXIMUM(used.ticked_ns - used.user_ticked_ns, 0), share.total_ns);
    }
    counts->times = now;
    counts->read_ns = share.until_ns;
    if (sink->add_kernel_share && (share.total_ns > 0 || share.stacks_refused))
        sink->add_kernel_share(sink->context, target->pid, &share);
}
