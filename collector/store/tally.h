/* The values that one profile holds for each node of the call-tree. */
#pragma once

#include "collector/store/span_log.h"

/* All tallies together. */
#define TALLIES_BYTES_MAX (24 * MIB)

struct tally_entry {
    uint64_t node; /* 0 for an empty slot */
    int64_t values[];
};

/* Zero it, and set its kind. */
struct tally {
    enum profile_kind kind;
    uint8_t *slots;
    size_t slot_count;
    size_t count;
    int64_t overflow[SAMPLE_VALUES]; /* what found no room, so that the totals stay exact */
    int64_t sums[SAMPLE_VALUES];     /* over all the entries */
    bool saturated;                  /* some value was cut; see tally_add */
    bool lost_contexts;              /* see totals.h */
    struct span_log spans;           /* further values, whose entries have no times */
    bool lost_spans;
};

size_t tally_value_count(enum profile_kind kind);

/* `bytes_held` is the running total for all tallies. Node 0 goes to the overflow.
 *
 * Negative values count as 0, and the sum over all entries stays below 2^62, so that nothing which
 * adds up or subtracts profiles can wrap. Near that limit, only small entries still grow. */
void tally_add(struct tally *tally, uint32_t node, const int64_t values[SAMPLE_VALUES],
               size_t *bytes_held);
/* The same for CPU or wall time that may be in a span. With no room for that, it has none. */
void tally_add_in(struct tally *tally, uint32_t node, int64_t time_ns,
                  const struct trace_span *span, size_t *bytes_held);
/* For the heap: adds to its live objects and bytes, which may be negative, without any limit. */
void tally_change_live(struct tally *tally, uint32_t node, int64_t objects, int64_t bytes,
                       size_t *bytes_held);
/* Null if the node has no entry. */
const struct tally_entry *tally_find(const struct tally *tally, uint32_t node);
/* The entry after `entry`, or the first if that is null; null at the end. */
struct tally_entry *tally_next(const struct tally *tally, const struct tally_entry *entry);
void tally_free(struct tally *tally, size_t *bytes_held);
