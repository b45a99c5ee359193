/* Samples are stamped with the coarse clock, which lags behind the fine one. */
#pragma once

#include "collector/base/clock.h"

/* The most that it lags: it moves by whole ticks, and only at a tick. */
static inline int64_t sample_clock_lag_ns(void)
{
    struct timespec tick = {0};
    clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
    return 2 * timespec_ns(tick);
}
