/* What is live in the family's heaps now, by node: the sum of all the changes that each process has
 * reported. What was live at an earlier moment is this, less the history's changes since. */
#pragma once

#include "collector/store/history.h"

enum { LIVE_TOTALS_SLOTS_MAX = 1 << 18, LIVE_DEPARTED_MAX = 1 << 17 };

struct live_total {
    uint32_t owner; /* a number for the process, chosen by the caller; 0 in an empty slot */
    uint32_t node;
    int64_t values[SERIES_VALUES]; /* objects and bytes; never negative */
};

#define LIVE_TOTALS_BYTES_MAX                                                                      \
    (LIVE_TOTALS_SLOTS_MAX * sizeof(struct live_total) +                                           \
     LIVE_DEPARTED_MAX * sizeof(struct history_entry))

/* Zeroed, it is empty. */
struct live_totals {
    struct live_total *slots;
    size_t slot_count;
    size_t used;      /* with those that have fallen to zero */
    uint32_t crowded; /* changes that have found it full, since those were last cleared out */
    /* struct history_entry: the changes by which ended processes will leave, oldest first. Until
     * the history has those, their blocks still count as live. */
    struct buffer departed;
};

/* Applies a change of SERIES_LIVE, and adds it to the history. What there is no room for is kept
 * under node 0, and what would leave less than nothing is dropped. */
void live_totals_change(struct live_totals *totals, struct history *history, uint32_t owner,
                        struct history_entry change);
/* The process has gone, or has executed another program. */
void live_totals_depart(struct live_totals *totals, struct history *history, uint32_t owner,
                        uint32_t second);
/* Adds to the history the departures from before second `end`. */
void live_totals_record_departures(struct live_totals *totals, struct history *history,
                                   uint32_t end);
/* Adds them all, none later than `second`, in which their blocks come back as a child's. */
void live_totals_hasten_departures(struct live_totals *totals, struct history *history,
                                   uint32_t second);

/* Steps through what is live, from a `*cursor` of 0, as entries with no time. */
bool live_totals_next(const struct live_totals *totals, size_t *cursor,
                      struct history_entry *entry);
size_t live_totals_bytes(const struct live_totals *totals);
void live_totals_free(struct live_totals *totals);
