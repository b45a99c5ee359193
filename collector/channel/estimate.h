/* Choosing samples, and weighing them. An event that was kept with probability p stands for 1/p
 * like it, so every sum over samples has the true sum as its mean. Weights are rounded up or down
 * at random, which keeps that mean. docs/heap.md and docs/locks.md give the errors.
 *
 * Nothing here calls a library: this runs inside malloc, and the host may not have libm. */
#pragma once

#include "collector/base/clock.h"
#include "collector/base/common.h"

#include <math.h>

/* How many events a sample stands for, and their bytes or nanoseconds. */
struct weight {
    int64_t count;
    int64_t amount;
};

/* Uniform in (0, 1). Any state will do as a seed. */
static inline double random_fraction(uint64_t *state)
{
    *state += 0x9e3779b97f4a7c15U;
    return ((double)(int64_t)(hash_word(*state) >> 12) + 0.5) * 0x1p-52;
}

static inline int64_t round_at_random(double value, uint64_t *random)
{
    const int64_t whole = (int64_t)value;
    return whole + (random_fraction(random) < value - (double)whole);
}

/* -ln(fraction), by the series of the inverse hyperbolic tangent. */
static inline double negative_log(double fraction)
{
    int doublings = 0;
    for (; fraction < M_SQRT1_2; doublings++)
        fraction *= 2;
    const double x = (1 - fraction) / (1 + fraction);
    double sum = 0;
    for (int odd = 13; odd > 0; odd -= 2)
        sum = sum * x * x + 1.0 / odd;
    return doublings * M_LN2 + 2 * x * sum;
}

/* 1 - exp(-x): a series for a small part of x, doubled until it is the whole. */
static inline double chance_within(double x)
{
    int halvings = 0;
    for (; x > 0x1p-10; halvings++)
        x /= 2;
    double chance = x * (1 - x / 2 * (1 - x / 3 * (1 - x / 4)));
    for (; halvings > 0; halvings--)
        chance *= 2 - chance;
    return chance;
}

/* The bytes that may be allocated before the next sample. The distribution has no memory, so a
 * block's chance depends on its size alone. At a rate of 1, every block is sampled. */
static inline uint64_t allocation_gap(int64_t rate_bytes, uint64_t *random)
{
    const double gap = negative_log(random_fraction(random)) * (double)rate_bytes;
    return rate_bytes > 1 ? (uint64_t)gap : 0;
}

/* For a block that was larger than what was left of a gap. */
static inline struct weight allocation_weight(int64_t size, int64_t rate_bytes, uint64_t *random)
{
    const double chance = rate_bytes > 1 ? chance_within((double)size / (double)rate_bytes) : 1;
    return (struct weight){round_at_random(1 / chance, random),
                           round_at_random((double)size / chance, random)};
}

enum {
    WAIT_INTERVAL_NS = MILLISECOND_NS,
    WAIT_BURST = 1000,
    WAIT_WEIGHT_MAX = 1000,
};

/* One thread's. Zero it, and seed `random`. */
struct wait_sampler {
    int64_t paid_until_ns;
    uint64_t random;
};

/* Keeps every wait, up to one an interval and a burst more. Past that, a wait shorter than the
 * interval is kept in proportion to its length. The count is 0 for one that is not kept. */
static inline struct weight wait_weight(struct wait_sampler *sampler, int64_t delay_ns,
                                        int64_t now_ns)
{
    if (sampler->paid_until_ns < now_ns + (int64_t)WAIT_BURST * WAIT_INTERVAL_NS) {
        sampler->paid_until_ns = MAXIMUM(sampler->paid_until_ns, now_ns) + WAIT_INTERVAL_NS;
        return (struct weight){1, delay_ns};
    }
    if (delay_ns >= WAIT_INTERVAL_NS)
        return (struct weight){1, delay_ns};
    const double chance = MAXIMUM((double)delay_ns / WAIT_INTERVAL_NS, 1.0 / WAIT_WEIGHT_MAX);
    if (random_fraction(&sampler->random) >= chance)
        return (struct weight){0, 0};
    return (struct weight){round_at_random(1 / chance, &sampler->random),
                           round_at_random((double)delay_ns / chance, &sampler->random)};
}
