#include "daemon/attach/ledger.h"

#include "collector/base/clock.h"

enum {
    /* The kinds of a process's CPU clock, in the low bits of its id. */
    CLOCK_KIND_BITS = 3,
    CLOCK_TICKS = 0,
    CLOCK_USER_TICKS = 1,
    CLOCK_EXACT = 2,
    /* A shortfall is real once it is this many periods, beyond so many standard deviations. */
    SLACK_PERIODS = 3,
    SLACK_DEVIATIONS = 4,
};

#define SLICE_NS (50 * MILLISECOND_NS)
#define BALANCE_NS_MAX (10 * SECOND_NS)

static int64_t read_clock(const struct ledger *ledger, unsigned kind)
{
    return clock_ns(
        (clockid_t)(~(unsigned)ledger->target->collection.pid << CLOCK_KIND_BITS | kind));
}

static bool read_times(const struct ledger *ledger, struct cpu_times *times)
{
    *times = (struct cpu_times){.exact_ns = read_clock(ledger, CLOCK_EXACT)};
    if (ledger->user_only) {
        times->user_ticked_ns = read_clock(ledger, CLOCK_USER_TICKS);
        times->ticked_ns = read_clock(ledger, CLOCK_TICKS);
    }
    return times->exact_ns >= 0 && times->ticked_ns >= 0;
}

/* The time of the sort that is being sampled. */
static int64_t wanted_ns(const struct cpu_times *used)
{
    const double share =
        used->ticked_ns > 0 ? (double)used->user_ticked_ns / (double)used->ticked_ns : 1;
    return (int64_t)((double)used->exact_ns * MINIMUM(share, 1.0));
}

void ledger_open(struct ledger *ledger, struct target *target, int64_t period_ns, bool user_only)
{
    *ledger = (struct ledger){.target = target, .user_only = user_only, .period_ns = period_ns};
    ledger->opened_ns = ledger->checked_ns = monotonic_ns();
    read_times(ledger, &ledger->opening);
}

static bool is_beyond_chance(const struct ledger *ledger, int64_t missing_ns,
                             const struct cpu_times *used)
{
    const int64_t tick_ns = SECOND_NS / kernel_tick_hz();
    const double step_ns = (double)MAXIMUM(ledger->period_ns, tick_ns);
    const double excess = (double)missing_ns / step_ns - SLACK_PERIODS;
    /* At worst, that of the samples and that of the ticks' proportion. */
    const double steps = (double)used->exact_ns / step_ns;
    const double ticks = MAXIMUM((double)used->ticked_ns / (double)tick_ns, 1.0);
    const double variance = ledger->user_only ? steps / 4 + steps * steps / ticks / 4 : 0;
    return excess > 0 && excess * excess > SLACK_DEVIATIONS * SLACK_DEVIATIONS * variance;
}

/* Evenly since the last check, so that each open window gets its part. */
static void spread(const struct ledger *ledger, enum marker marker, int64_t missing_ns,
                   int64_t now_ns)
{
    struct collection *const collection = &ledger->target->collection;
    const frame_t frame = frame_marker(marker);
    const int64_t span_ns = now_ns - ledger->checked_ns, slices = span_ns / SLICE_NS + 1;
    struct sample sample = {.kind = PROFILE_CPU,
                            .pid = collection->pid,
                            .values = {missing_ns / slices},
                            .frames = &frame,
                            .frame_count = 1};
    for (int64_t i = 0; i < slices; i++) {
        sample.time_ns = ledger->checked_ns + span_ns / slices * i + span_ns / slices / 2;
        collection->sink.add(&sample);
    }
    uint64_t *const counters = collection->counters.values;
    counters[marker == MARKER_LOST ? COUNTER_LOST_NS : COUNTER_UNSAMPLED_NS] +=
        (uint64_t)missing_ns;
}

void ledger_check(struct ledger *ledger, bool lost)
{
    struct cpu_times now;
    const int64_t now_ns = monotonic_ns();
    if (!read_times(ledger, &now))
        return;
    const struct cpu_times used = {now.exact_ns - ledger->opening.exact_ns,
                                   now.ticked_ns - ledger->opening.ticked_ns,
                                   now.user_ticked_ns - ledger->opening.user_ticked_ns};
    const int64_t missing_ns = wanted_ns(&used) - ledger->sampled_ns;
    const bool real = lost ? missing_ns > 0 : is_beyond_chance(ledger, missing_ns, &used);
    if (real)
        spread(ledger, lost ? MARKER_LOST : MARKER_UNSAMPLED, missing_ns, now_ns);
    /* A surplus, as from time that a hypervisor took, must not hide a later shortfall. */
    if (real || is_beyond_chance(ledger, -missing_ns, &used) ||
        now_ns - ledger->opened_ns > BALANCE_NS_MAX) {
        ledger->opened_ns = now_ns;
        ledger->opening = now;
        ledger->sampled_ns = 0;
    }
    ledger->checked_ns = now_ns;
}
