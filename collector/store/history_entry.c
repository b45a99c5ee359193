#include "collector/store/history_entry.h"

#include <string.h>

#define BOUND (INT64_C(1) << 61)

bool entry_clip(struct history_entry *entry, uint32_t first, uint32_t end)
{
    first = MAXIMUM(first, entry->second);
    end = MINIMUM(end, entry_end(entry));
    if (first >= end)
        return false;
    entry->second = first;
    entry->more_seconds = end - first - 1;
    return true;
}

int64_t entry_total(const struct history_entry *entry, size_t index)
{
    const int64_t seconds = (int64_t)entry->more_seconds + 1, most = BOUND / seconds;
    return MAXIMUM(MINIMUM(entry->values[index], most), -most) * seconds;
}

int64_t bounded_sum(int64_t a, int64_t b)
{
    return MAXIMUM(MINIMUM(a + b, BOUND), -BOUND);
}

enum pass { PASS_SUM, PASS_JOIN };

static bool is_partner(const struct history_entry *a, const struct history_entry *b, enum pass pass)
{
    return a->node == b->node && a->series == b->series &&
           (pass == PASS_JOIN || (a->second == b->second && a->more_seconds == b->more_seconds));
}

static uint64_t hash_of(const struct history_entry *entry, enum pass pass)
{
    const uint64_t what = (uint64_t)entry->node * SERIES_COUNT + entry->series;
    const uint64_t when = (uint64_t)entry->second << 32 | entry->more_seconds;
    return hash_word(what + (pass == PASS_SUM ? hash_word(when) : 0));
}

static bool absorb(struct history_entry *kept, const struct history_entry *entry, enum pass pass)
{
    if (pass == PASS_SUM) {
        for (size_t i = 0; i < SERIES_VALUES; i++)
            kept->values[i] = bounded_sum(kept->values[i], entry->values[i]);
        return true;
    }
    if (entry->series == SERIES_CPU || entry->series == SERIES_LIVE ||
        entry_end(kept) != entry->second ||
        memcmp(kept->values, entry->values, sizeof kept->values) != 0)
        return false;
    kept->more_seconds += entry->more_seconds + 1;
    return true;
}

/* A slot holds the index, plus one, of the latest partner. */
static void run_pass(struct buffer *buffer, uint32_t *slots, size_t slot_count, enum pass pass)
{
    struct history_entry *const entries = buffer->data;
    uint32_t kept = 0;
    for (size_t i = 0; i < BUFFER_COUNT(buffer, struct history_entry); i++) {
        size_t at = hash_of(&entries[i], pass) % slot_count;
        while (slots[at] && !is_partner(&entries[slots[at] - 1], &entries[i], pass))
            at = (at + 1) % slot_count;
        if (slots[at] && absorb(&entries[slots[at] - 1], &entries[i], pass))
            continue;
        entries[kept++] = entries[i];
        slots[at] = kept;
    }
    buffer->size = kept * sizeof *entries;
}

void entries_coalesce(struct buffer *entries)
{
    const size_t slot_count = 2 * BUFFER_COUNT(entries, struct history_entry);
    uint32_t *const slots = slot_count > 0 ? pages_allocate(slot_count * sizeof *slots) : NULL;
    if (!slots)
        return;
    run_pass(entries, slots, slot_count, PASS_SUM);
    memset(slots, 0, slot_count * sizeof *slots);
    run_pass(entries, slots, slot_count, PASS_JOIN);
    pages_free(slots, slot_count * sizeof *slots);
}
