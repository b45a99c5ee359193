/* Makes a profile smaller while keeping its totals. The lightest stacks end early, in a
 * "[folded]" frame under the deepest caller that is kept, and the lightest samples lose the labels
 * that have too many values. */
#pragma once

#include "collector/store/snapshot.h"
#include "proto/table.h"

struct fit_budget {
    size_t samples;
    size_t frames; /* over all samples */
};

/* What was kept of a cumulative profile last time. Scrapers subtract one answer from the next, so
 * the same things are kept for as long as they fit, and then no value falls. The exception is a
 * folded stack that has grown too heavy to hide: it comes out of its caller's "[folded]", once.
 * A zeroed plan holds nothing. */
struct fit_plan {
    bool held;
    double promoted_weight;
    struct table kept;
};

/* Takes a snapshot from snapshot_merge. Returns 0 if it may stay as it is, or fills the empty
 * `fitted` and returns 1. The caller frees that, whatever the result. `plan` may be null. */
int snapshot_fit(const struct snapshot *whole, struct fit_budget budget, struct fit_plan *plan,
                 struct snapshot *fitted);
void fit_plan_free(struct fit_plan *plan);
