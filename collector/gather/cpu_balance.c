#include "collector/gather/cpu_balance.h"

#include "collector/gather/cpu.h"

enum {
    /* A shortfall is real once it is this many periods, beyond so many standard deviations. */
    SLACK_PERIODS = 3,
    SLACK_DEVIATIONS = 4,
};

/* The share of user time changes, so it is not carried for longer than this. */
#define USER_ONLY_NS_MAX (10 * SECOND_NS)

void cpu_balance_open(struct cpu_balance *balance, const struct cpu_times *times, bool user_only)
{
    const int64_t now_ns = monotonic_ns();
    *balance = (struct cpu_balance){.open = true,
                                    .user_only = user_only,
                                    .opened_ns = now_ns,
                                    .checked_ns = now_ns,
                                    .opening = times ? *times : (struct cpu_times){0}};
    balance->checked = balance->opening;
}

struct cpu_times cpu_times_since(const struct cpu_times *earlier, const struct cpu_times *times)
{
    return (struct cpu_times){
        times->exact_ns - earlier->exact_ns, times->ticked_ns - earlier->ticked_ns,
        times->user_ticked_ns - earlier->user_ticked_ns, times->own_ns - earlier->own_ns};
}

int64_t cpu_balance_missing_ns(const struct cpu_balance *balance, const struct cpu_times *times)
{
    const struct cpu_times used = cpu_times_since(&balance->opening, times);
    const double share = balance->user_only && used.ticked_ns > 0
                             ? (double)used.user_ticked_ns / (double)used.ticked_ns
                             : 1;
    return (int64_t)((double)used.exact_ns * MINIMUM(share, 1.0)) - balance->charged_ns;
}

int64_t cpu_balance_residue_ns(const struct cpu_balance *balance)
{
    return balance->open && !balance->user_only ? cpu_balance_missing_ns(balance, &balance->checked)
                                                : 0;
}

int64_t cpu_balance_accounted_ns(const struct cpu_balance *balance)
{
    return balance->opening.exact_ns + balance->charged_ns;
}

static bool is_beyond_chance(const struct cpu_balance *balance, const struct cpu_times *times,
                             int64_t period_ns, int64_t difference_ns)
{
    const struct cpu_times used = cpu_times_since(&balance->opening, times);
    const int64_t tick_ns = SECOND_NS / kernel_tick_hz();
    const double step_ns = (double)MAXIMUM(period_ns, tick_ns);
    const double excess = (double)difference_ns / step_ns - SLACK_PERIODS;
    /* At worst, that of the samples and that of the ticks' proportion. */
    const double steps = (double)used.exact_ns / step_ns;
    const double ticks = MAXIMUM((double)used.ticked_ns / (double)tick_ns, 1.0);
    const double variance =
        balance->user_only && !balance->fell_short ? steps / 4 + steps * steps / ticks / 4 : 0;
    return excess > 0 && excess * excess > SLACK_DEVIATIONS * SLACK_DEVIATIONS * variance;
}

static void add_fill(void *context, struct sample *sample)
{
    struct target *const target = context;
    target->balance.filled_ns += sample->values[0];
    sample->values[CPU_LATE] = sample->values[0];
    cpu_add(target, NULL, sample, 0, 0);
}

static void spread(struct target *target, const struct cpu_margin *margin, int64_t missing_ns)
{
    const struct cpu_fill fill = {target->pid,
                                  margin->marker,
                                  margin->reason,
                                  margin->unprofiled,
                                  margin->period_ns,
                                  .periods = missing_ns / margin->period_ns,
                                  .since_ns = target->balance.checked_ns,
                                  .until_ns = target->gatherer->now_ns};
    cpu_fill_spread(&fill, add_fill, target);
}

void cpu_balance_check(struct target *target, const struct cpu_times *times,
                       const struct cpu_margin *margin)
{
    struct cpu_balance *const balance = &target->balance;
    if (margin->period_ns > 0)
        tick_counts_check(target, times);
    else
        target->ticks.read_ns = 0;
    if (!balance->open || margin->period_ns == 0) {
        cpu_balance_open(balance, times, balance->user_only);
        return;
    }
    const int64_t missing_ns = cpu_balance_missing_ns(balance, times);
    const int64_t short_ns = missing_ns - margin->pending_ns;
    const int64_t surplus_ns = -missing_ns - margin->pending_ns;
    if (margin->certain ? short_ns > 0
                        : is_beyond_chance(balance, times, margin->period_ns, short_ns)) {
        spread(target, margin, short_ns);
        balance->fell_short |= margin->marker == MARKER_UNSAMPLED && !margin->certain;
    } else {
        balance->fell_short &= surplus_ns <= 0;
        /* A surplus, as from time that a hypervisor took, must not hide a later shortfall. */
        if (is_beyond_chance(balance, times, margin->period_ns, surplus_ns))
            balance->charged_ns -= surplus_ns;
    }
    balance->checked_ns = target->gatherer->now_ns;
    balance->checked = *times;
    if (balance->user_only && balance->checked_ns - balance->opened_ns > USER_ONLY_NS_MAX)
        cpu_balance_open(balance, times, true);
}
