/* Time that was spent in the spans of distributed traces. Their ids never repeat, so they are kept
 * apart from the call-tree and its texts, in logs whose owners limit them. What is in a log is
 * nowhere else; an owner with no room keeps the time without its span. */
#pragma once

#include "collector/channel/span.h"
#include "collector/store/history_entry.h"

/* As a struct history_entry, with only the first value. */
struct spanned_entry {
    uint32_t node;
    uint32_t second;
    int64_t each_ns;
    uint32_t more_seconds;
    enum series series;
    struct trace_span span;
};

/* Zeroed, it is empty. */
struct span_log {
    struct buffer entries; /* in order of arrival */
    struct buffer recent;  /* finds an entry that differs only in its value, most of the time */
};

enum { SPAN_LOG_RECENT_SLOTS = 1 << 14 };
#define SPAN_LOG_INDEX_BYTES (SPAN_LOG_RECENT_SLOTS * sizeof(uint32_t))

/* False if that would take more than `count_max` entries, or if the value is beyond belief. */
bool span_log_add(struct span_log *log, const struct history_entry *entry,
                  const struct trace_span *span, size_t count_max);
/* Leaves only the seconds from `first` on, and not the first `skipped` entries. */
void span_log_trim(struct span_log *log, uint32_t first, size_t skipped);
void span_log_free(struct span_log *log);

static inline size_t span_log_count(const struct span_log *log)
{
    return BUFFER_COUNT(&log->entries, struct spanned_entry);
}

static inline size_t span_log_bytes(const struct span_log *log)
{
    return log->entries.size + log->recent.size;
}

static inline const struct trace_span *span_log_span(const struct span_log *log, size_t index)
{
    return &((const struct spanned_entry *)log->entries.data)[index].span;
}

static inline struct history_entry span_log_entry(const struct span_log *log, size_t index)
{
    const struct spanned_entry *const entry =
        (const struct spanned_entry *)log->entries.data + index;
    return (struct history_entry){
        entry->node, entry->second, {entry->each_ns}, entry->more_seconds, entry->series};
}
