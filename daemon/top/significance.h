/* Whether two shares differ by more than sampling error. docs/top.md gives the method. */
#pragma once

#include "daemon/top/source.h"

/* How many independent samples a profile's default value rests on. Where that can only be
 * estimated, the estimate is low. */
double sample_count_of(const struct source *source);

struct observed_share {
    double share;
    double samples; /* in its whole profile */
};

/* Among `comparisons` pairs whose true shares are equal, the chance that it finds any to have grown
 * is at most 1 in 100, and likewise to have shrunk. */
bool shares_differ(struct observed_share before, struct observed_share after, size_t comparisons);
