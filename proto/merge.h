/* Rewrites snapshots so that equal things are one thing, which also lets one be subtracted from
 * another. */
#pragma once

#include "collector/store/snapshot.h"
#include "proto/table.h"

/* What tells samples apart, beside their stacks. The rest is cleared. */
struct merge_rules {
    bool labels; /* the pid, the thread and the string labels */
    bool key;
    int value_count;
    struct trace_span trace; /* a filter: the samples that it does not take are left out */
};

/* Fills the empty `merged` with `later` less `earlier`, which may be null. In it each string,
 * module, node and sample appears once, every sample has a node and a value other than zero, and
 * every frame's module exists. The caller frees it, whatever the result. */
int snapshot_merge(const struct snapshot *later, const struct snapshot *earlier,
                   struct merge_rules rules, struct snapshot *merged);

/* Adds a sample's values to the one in `samples` that is equal in all else, or appends it. `seen`
 * numbers those samples. */
int samples_accumulate(struct buffer *samples, struct table *seen,
                       const struct snapshot_sample *sample);

/* Wraps instead of overflowing, since values may come from a process that is not trusted. */
static inline int64_t value_sum(int64_t a, int64_t b)
{
    return (int64_t)((uint64_t)a + (uint64_t)b);
}
