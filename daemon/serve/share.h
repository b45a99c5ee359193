/* What one service, or one user's services, may take of the daemon's work of storing. */
#pragma once

#include "collector/base/clock.h"

/* All that is used is turned into the time that it takes to earn, and a minute can be owed. */
#define SHARE_CREDIT_NS (60 * SECOND_NS)

struct share_rates {
    int time_divisor; /* the loop's time over this */
    int64_t bytes_per_second;
};

/* Zeroed, it owes nothing. */
struct share {
    int64_t paid_ns; /* when it will owe nothing, on the monotonic clock */
};

static inline void share_owe(struct share *share, int64_t owed_ns)
{
    share->paid_ns = MAXIMUM(share->paid_ns, monotonic_ns()) + owed_ns;
}

static inline void share_charge(struct share *share, const struct share_rates *rates,
                                int64_t spent_ns, size_t bytes)
{
    share_owe(share, MAXIMUM(spent_ns * rates->time_divisor,
                             (int64_t)bytes * SECOND_NS / rates->bytes_per_second));
}

static inline bool share_is_spent(const struct share *share)
{
    return share->paid_ns - monotonic_ns() > SHARE_CREDIT_NS;
}
