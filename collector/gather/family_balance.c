#include "collector/gather/family_balance.h"

#include "collector/base/clock.h"
#include "collector/gather/gatherer.h"

enum {
    REAPED_SLACK_PERIODS = 1,
    /* One busy thread's samples can be this far behind, and a tick more. */
    RESIDUE_SLACK_PERIODS = 3,
    RECENT_SLACK_DIVISOR = 100,
};

#define RECENT_NS (10 * SECOND_NS)
#define SURPLUS_WINDOW_NS (10 * SECOND_NS)

void family_count_add(struct family_count *count, pid_t pid, int64_t residue_ns)
{
    count->residue_ns += residue_ns;
    if (residue_ns <= count->largest_residue_ns)
        return;
    count->largest_residue_ns = residue_ns;
    count->largest_pid = pid;
}

void family_balance_open(struct family_balance *balance, int64_t reaped_ns)
{
    const int64_t now_ns = monotonic_ns();
    *balance = (struct family_balance){
        .open = true, .checked_ns = now_ns, .accounted_ns = reaped_ns, .window_ns = now_ns};
}

void family_balance_take(struct family_balance *balance, struct sample *sample)
{
    if (!balance->open || sample->stream == CPU_STREAM_FAST)
        return;
    balance->recent_ns += sample->values[0];
    cpu_fill_cancel(&balance->advanced_ns, sample);
}

static void add_fill(void *context, struct sample *sample)
{
    struct gatherer *const gatherer = context;
    gatherer->counters.values[COUNTER_UNSAMPLED_NS] += (uint64_t)sample->values[0];
    sink_add(&gatherer->sink, sample);
}

void family_balance_show(struct gatherer *gatherer, struct cpu_fill fill)
{
    fill.marker = MARKER_UNSAMPLED;
    fill.since_ns = gatherer->family.checked_ns;
    fill.until_ns = gatherer->now_ns;
    cpu_fill_spread(&fill, add_fill, gatherer);
}

/* A child that was reaped outside the family leaves a surplus, which must not hide a later
 * shortfall for good. */
static void forget_surplus(struct family_balance *balance, int64_t surplus_ns, int64_t now_ns)
{
    balance->least_surplus_ns = MINIMUM(balance->least_surplus_ns, surplus_ns);
    if (now_ns - balance->window_ns < SURPLUS_WINDOW_NS)
        return;
    balance->accounted_ns -= MAXIMUM(balance->least_surplus_ns, 0);
    balance->window_ns = now_ns;
    balance->least_surplus_ns = INT64_MAX;
}

static void show_residue(struct gatherer *gatherer, const struct family_count *count,
                         int64_t period_ns, int64_t periods)
{
    struct family_balance *const balance = &gatherer->family;
    const bool is_of_one = count->residue_ns - count->largest_residue_ns < period_ns;
    family_balance_show(gatherer, (struct cpu_fill){is_of_one ? count->largest_pid : 0,
                                                    .period_ns = period_ns, .periods = periods});
    balance->advanced_ns += periods * period_ns;
}

void family_balance_check(struct gatherer *gatherer, const struct family_count *count)
{
    struct family_balance *const balance = &gatherer->family;
    const int64_t period_ns = SECOND_NS / gatherer->demand.hz[PROFILE_CPU];
    const int64_t tick_ns = SECOND_NS / kernel_tick_hz();
    const int64_t step_ns = MAXIMUM(period_ns, tick_ns);
    const int64_t slack_ns =
        RESIDUE_SLACK_PERIODS * step_ns + tick_ns + balance->recent_ns / RECENT_SLACK_DIVISOR;
    int64_t live_ns = count->residue_ns - balance->advanced_ns;
    int64_t reaped_ns = count->reaped_ns - balance->accounted_ns;
    /* Processes that were reaped have taken their residues along, and their advance follows. */
    const int64_t moved_ns = MINIMUM(MINIMUM(-live_ns, reaped_ns), balance->advanced_ns);
    if (moved_ns >= period_ns) {
        const int64_t whole_ns = moved_ns / period_ns * period_ns;
        balance->advanced_ns -= whole_ns;
        balance->accounted_ns += whole_ns;
        live_ns += whole_ns;
        reaped_ns -= whole_ns;
    }
    if (reaped_ns > REAPED_SLACK_PERIODS * step_ns) {
        family_balance_show(gatherer, (struct cpu_fill){.reason = "[other children]",
                                                        .period_ns = period_ns,
                                                        .periods = reaped_ns / period_ns});
        balance->accounted_ns += reaped_ns / period_ns * period_ns;
    }
    if (live_ns > slack_ns)
        show_residue(gatherer, count, period_ns, live_ns / period_ns);
    const int64_t now_ns = monotonic_ns();
    const double passed = (double)MINIMUM(now_ns - balance->checked_ns, RECENT_NS) / RECENT_NS;
    balance->recent_ns -= (int64_t)((double)balance->recent_ns * passed);
    balance->checked_ns = gatherer->now_ns;
    forget_surplus(balance, -reaped_ns, now_ns);
}
