#include "collector/gather/cpu_balance.h"

#include "collector/gather/cpu.h"

#include <string.h>

enum {
    /* A shortfall is real once it is this many periods, beyond so many standard deviations. */
    SLACK_PERIODS = 3,
    SLACK_DEVIATIONS = 4,
    SLICES_MAX = 64,
};

#define SLICE_NS (50 * MILLISECOND_NS)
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
}

static struct cpu_times used_since_opening(const struct cpu_balance *balance,
                                           const struct cpu_times *times)
{
    return (struct cpu_times){times->exact_ns - balance->opening.exact_ns,
                              times->ticked_ns - balance->opening.ticked_ns,
                              times->user_ticked_ns - balance->opening.user_ticked_ns};
}

int64_t cpu_balance_missing_ns(const struct cpu_balance *balance, const struct cpu_times *times)
{
    const struct cpu_times used = used_since_opening(balance, times);
    const double share = balance->user_only && used.ticked_ns > 0
                             ? (double)used.user_ticked_ns / (double)used.ticked_ns
                             : 1;
    return (int64_t)((double)used.exact_ns * MINIMUM(share, 1.0)) - balance->charged_ns;
}

int64_t cpu_balance_accounted_ns(const struct cpu_balance *balance)
{
    return balance->opening.exact_ns + balance->charged_ns;
}

static bool is_beyond_chance(const struct cpu_balance *balance, const struct cpu_times *times,
                             int64_t period_ns, int64_t difference_ns)
{
    const struct cpu_times used = used_since_opening(balance, times);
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

/* In whole periods, and evenly since the last check, so that each open window gets its part. */
static void spread(struct target *target, const struct cpu_margin *margin, int64_t missing_ns)
{
    const frame_t frames[] = {frame_marker(margin->marker), frame_make(FRAME_TEXT, 0)};
    const int64_t until_ns = target->gatherer->now_ns;
    const int64_t span_ns = MAXIMUM(until_ns - target->balance.checked_ns, 0);
    const int64_t slices = MINIMUM(span_ns / SLICE_NS + 1, (int64_t)SLICES_MAX);
    const int64_t periods = missing_ns / margin->period_ns;
    for (int64_t i = 0; i < slices; i++) {
        struct sample sample = {
            .kind = PROFILE_CPU,
            .pid = target->pid,
            .time_ns = until_ns - span_ns / slices * i - span_ns / slices / 2,
            .values = {(periods * (i + 1) / slices - periods * i / slices) * margin->period_ns},
            .frames = frames,
            .frame_count = margin->reason ? 2 : 1,
            .text = margin->reason,
            .text_size = margin->reason ? (uint32_t)strlen(margin->reason) + 1 : 0};
        cpu_add(target, NULL, &sample, 0, 0);
    }
}

void cpu_balance_check(struct target *target, const struct cpu_times *times,
                       const struct cpu_margin *margin)
{
    struct cpu_balance *const balance = &target->balance;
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
    if (balance->user_only && balance->checked_ns - balance->opened_ns > USER_ONLY_NS_MAX)
        cpu_balance_open(balance, times, true);
}
