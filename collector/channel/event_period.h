/* A perf event with a round period falls in step with any loop that a clock paces. So its real
 * period is a little shorter, by a part that no such loop shares, and the samples that this adds
 * are left out. Every other sample weighs the round period. */
#pragma once

#include "collector/base/common.h"

enum { EVENT_SPARE_SAMPLE_EVERY = 62 };

/* Shorter by a hundredth of the golden ratio. */
static inline uint64_t event_real_period_ns(int64_t period_ns)
{
    return (uint64_t)(period_ns - period_ns * 1618 / 100000);
}

/* `count` goes up with each of a thread's samples. Threads begin at different points, so that short
 * ones lose their share too. */
static inline bool event_sample_is_spare(pid_t tid, uint32_t count)
{
    return (hash_word((uint64_t)tid) + count) % EVENT_SPARE_SAMPLE_EVERY == 0;
}
