#include "collector/store/span_log.h"

/* Nearly ten hours, so that no profile's sum can wrap. More takes a further entry. */
#define VALUE_MAX ((INT64_C(1) << 60) / SPANS_SHOWN_MAX)

static uint32_t *recent_slot(const struct span_log *log, const struct spanned_entry *entry)
{
    const uint64_t hash = hash_word(hash_word((uint64_t)entry->node << 32 | entry->second) ^
                                    entry->span.words[SPAN_WORDS - 1]);
    return (uint32_t *)log->recent.data + hash % SPAN_LOG_RECENT_SLOTS;
}

static bool is_partner(const struct spanned_entry *a, const struct spanned_entry *b)
{
    return a->node == b->node && a->second == b->second && a->more_seconds == b->more_seconds &&
           a->series == b->series && span_equal(&a->span, &b->span);
}

bool span_log_add(struct span_log *log, const struct history_entry *entry,
                  const struct trace_span *span, size_t count_max)
{
    const struct spanned_entry added = {entry->node,         entry->second, entry->values[0],
                                        entry->more_seconds, entry->series, *span};
    const size_t count = span_log_count(log);
    if (added.each_ns < 0 || added.each_ns > VALUE_MAX ||
        (log->recent.size == 0 &&
         (count_max == 0 || !buffer_extend(&log->recent, SPAN_LOG_INDEX_BYTES))))
        return false;
    uint32_t *const index = recent_slot(log, &added);
    struct spanned_entry *const entries = log->entries.data;
    if (*index < count && is_partner(&entries[*index], &added) &&
        entries[*index].each_ns + added.each_ns <= VALUE_MAX) {
        entries[*index].each_ns += added.each_ns;
        return true;
    }
    *index = (uint32_t)count;
    return count < count_max && buffer_append(&log->entries, &added, sizeof added) == 0;
}

void span_log_trim(struct span_log *log, uint32_t first, size_t skipped)
{
    struct spanned_entry *const entries = log->entries.data;
    const size_t count = span_log_count(log);
    size_t kept = 0;
    for (size_t i = skipped; i < count; i++) {
        struct history_entry entry = span_log_entry(log, i);
        if (!entry_clip(&entry, first, UINT32_MAX))
            continue;
        entries[kept] = entries[i];
        entries[kept].second = entry.second;
        entries[kept++].more_seconds = entry.more_seconds;
    }
    log->entries.size = kept * sizeof *entries;
    if (kept == 0)
        span_log_free(log);
    else if (kept < count)
        pages_discard(entries + kept, log->entries.capacity - log->entries.size);
}

void span_log_free(struct span_log *log)
{
    buffer_free(&log->entries);
    buffer_free(&log->recent);
}
