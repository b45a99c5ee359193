#include "collector/store/history.h"

#include "collector/base/clock.h"

enum {
    RECENT_SLOTS = 4096,
    /* Expired entries are removed once they are this part of the history, to move memory seldom. */
    STALE_DIVISOR = 16,
};

void history_open(struct history *history, int64_t length_ns, int64_t now_ns, int64_t now_unix_ns)
{
    *history = (struct history){
        .length_ns = length_ns, .origin_ns = now_ns - now_unix_ns % SECOND_NS, .opened_ns = now_ns};
}

uint32_t history_second(const struct history *history, int64_t time_ns)
{
    return time_ns <= history->origin_ns ? 0
                                         : (uint32_t)((time_ns - history->origin_ns) / SECOND_NS);
}

int64_t history_time_ns(const struct history *history, uint32_t second)
{
    return history->origin_ns + second * SECOND_NS;
}

int64_t history_start_ns(const struct history *history)
{
    return MAXIMUM(history->opened_ns, history_time_ns(history, history->first_second));
}

static bool remove_stale(struct history *history)
{
    struct history_entry *const entries = history->entries.data;
    const size_t count = history_count(history);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (entries[i].second >= history->first_second)
            entries[kept++] = entries[i];
    history->entries.size = kept * sizeof *entries;
    if (kept < count)
        pages_discard(entries + kept, history->entries.capacity - history->entries.size);
    return kept < count;
}

bool history_shed(struct history *history)
{
    if (history_count(history) == 0)
        return false;
    const uint32_t middle = history_entry(history, history_count(history) / 2)->second;
    const uint32_t oldest = history_entry(history, 0)->second;
    history->first_second = MAXIMUM(history->first_second, MAXIMUM(middle, oldest + 1));
    return remove_stale(history);
}

bool history_expire(struct history *history, int64_t now_ns)
{
    history->first_second =
        MAXIMUM(history->first_second, history_second(history, now_ns - history->length_ns));
    const int64_t slack = history->length_ns / SECOND_NS / STALE_DIVISOR;
    return history_count(history) > 0 &&
           history_entry(history, 0)->second + slack < history->first_second &&
           remove_stale(history);
}

void history_add(struct history *history, uint32_t node, int64_t time_ns, int64_t cpu_ns)
{
    const struct history_entry added = {node, history_second(history, time_ns), cpu_ns};
    if (history->length_ns == 0 || added.second < history->first_second)
        return;
    if (history->recent.size == 0)
        buffer_extend(&history->recent, RECENT_SLOTS * sizeof(uint32_t));
    uint32_t unused = UINT32_MAX;
    uint32_t *const index = history->recent.size
                                ? (uint32_t *)history->recent.data +
                                      hash_word((uint64_t)node << 32 | added.second) % RECENT_SLOTS
                                : &unused;
    if (*index < history_count(history)) {
        struct history_entry *const entry = (struct history_entry *)history->entries.data + *index;
        if (entry->node == node && entry->second == added.second) {
            entry->cpu_ns += cpu_ns;
            return;
        }
    }
    if (history->entries.size + sizeof added > HISTORY_BYTES_MAX)
        history_shed(history);
    *index = (uint32_t)history_count(history);
    /* A second that misses a sample is not held, and nor is anything before it. */
    if (buffer_append(&history->entries, &added, sizeof added) < 0)
        history->first_second = added.second + 1;
}

void history_free(struct history *history)
{
    buffer_free(&history->entries);
    buffer_free(&history->recent);
}
