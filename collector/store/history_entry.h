/* What the history and its followers' journals are made of. */
#pragma once

#include "collector/base/buffer.h"
#include "collector/store/series.h"

enum { SERIES_VALUES = 2 };

/* Each of its seconds has these values. The members are in this order so that an entry of
 * SERIES_CPU, whose later ones are all 0, can be stored without them. */
struct history_entry {
    uint32_t node;
    uint32_t second;
    int64_t values[SERIES_VALUES];
    uint32_t more_seconds; /* after the first */
    enum series series;
};

/* The second after its last. */
static inline uint32_t entry_end(const struct history_entry *entry)
{
    return entry->second + entry->more_seconds + 1;
}

/* Leaves only its seconds from `first` and before `end`. False if it has none of those. */
bool entry_clip(struct history_entry *entry, uint32_t first, uint32_t end);
/* One of its values, over all its seconds. */
int64_t entry_total(const struct history_entry *entry, size_t index);
/* A sum that stops growing long before it could wrap. */
int64_t bounded_sum(int64_t a, int64_t b);

/* In a buffer of whole entries: sums those that have the same node and seconds, and then joins
 * those that follow one another with the same values. No second's sum changes. */
void entries_coalesce(struct buffer *entries);
