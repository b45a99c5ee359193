/* The samples of the recent past, by series and by second. Seconds are counted on the monotonic
 * clock, so that setting the system clock moves nothing, but begin where Unix seconds did when the
 * history was opened. Each series has room of its own, so that none shortens another. */
#pragma once

#include "collector/store/span_log.h"

#define HISTORY_TIME_BYTES_MAX (16 * MIB) /* for CPU time, and again for wall time */
#define HISTORY_OTHER_BYTES_MAX (4 * MIB) /* for each other series */
#define HISTORY_SPAN_BYTES_MAX (8 * MIB)  /* for each of those two, again for time in spans */
#define HISTORY_BYTES_MAX                                                                          \
    (2 * (HISTORY_TIME_BYTES_MAX + HISTORY_SPAN_BYTES_MAX) +                                       \
     (SERIES_COUNT - 2) * HISTORY_OTHER_BYTES_MAX)
#define JOURNAL_BYTES_MAX (8 * MIB)

enum { JOURNALS_MAX = 3 }; /* for a store, for pushing and for `pprofd serve` */

/* One series' entries, in order of arrival, which is only roughly the order of time. */
struct track {
    struct buffer entries;
    size_t coalesced_size;
    uint32_t first_second; /* nothing earlier is held whole */
    struct span_log spans;
    uint32_t first_spanned_second; /* earlier time may have lost its spans, to make room */
};

/* While it is on, it gets a copy of every entry. When it is full it empties, and turns off. */
struct journal {
    bool is_on;
    struct buffer entries; /* struct history_entry */
    size_t coalesced_size;
    struct span_log spans;
    bool lost_spans; /* some of its time was in spans that it had no room for */
};

struct history {
    int64_t length_ns;
    int64_t origin_ns; /* the monotonic time at which second 0 began */
    int64_t opened_ns;
    uint32_t cleaned_second; /* the oldest that was wanted when expired entries were last removed */
    struct track tracks[SERIES_COUNT];
    struct buffer recent; /* finds the CPU entry for a node and a second, most of the time */
    struct journal journals[JOURNALS_MAX];
};

void history_open(struct history *history, int64_t length_ns, int64_t now_ns, int64_t now_unix_ns);
void history_add(struct history *history, struct history_entry entry);
/* The same for CPU or wall time that may be in a span. */
void history_add_in(struct history *history, struct history_entry entry,
                    const struct trace_span *span);
/* Shares `amount` out evenly over the time before `end_ns`, as the entries' value number `index`.
 * Their series and node are those of `entry`. */
void history_spread(struct history *history, struct history_entry entry, size_t index,
                    int64_t amount, int64_t length_ns, int64_t end_ns,
                    const struct trace_span *span);
/* Drops what is older than the history's length. Returns whether any entries went. */
bool history_expire(struct history *history, int64_t now_ns);
/* Drops the older half of a series early, to make room. Returns whether any entries went. */
bool history_shed(struct history *history, enum series series);
void history_free(struct history *history);

uint32_t history_second(const struct history *history, int64_t time_ns);
int64_t history_time_ns(const struct history *history, uint32_t second);
/* The earliest time that is held. */
int64_t history_start_ns(const struct history *history, enum series series);
/* What is added to a monotonic time to give Unix time, as the system clock now has it. */
int64_t history_unix_offset_ns(const struct history *history);
size_t history_bytes(const struct history *history);

size_t history_count(const struct history *history, enum series series);
/* It may have seconds from before its track's first. */
struct history_entry history_entry(const struct history *history, enum series series, size_t index);
/* That entry's span, or null. The entries that have one come last, oldest first. */
const struct trace_span *history_span(const struct history *history, enum series series,
                                      size_t index);

/* False if there is no memory. `span` may be null. */
bool journal_add(struct journal *journal, const struct history_entry *entry,
                 const struct trace_span *span);
/* Empties it, and turns it off. */
void journal_free(struct journal *journal);
