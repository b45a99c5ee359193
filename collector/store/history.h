/* The CPU samples of the recent past, in one-second buckets. Seconds are counted on the monotonic
 * clock, so that setting the system clock moves nothing, but begin where Unix seconds did when the
 * history was opened. */
#pragma once

#include "collector/base/buffer.h"

#define HISTORY_BYTES_MAX (16 * MIB)

/* A bucket is the entries with one `second`. They are in order of arrival, which is nearly, but
 * not quite, the order of time. */
struct history_entry {
    uint32_t node;
    uint32_t second;
    int64_t cpu_ns;
};

struct history {
    int64_t length_ns;
    int64_t origin_ns; /* the monotonic time at which second 0 began */
    int64_t opened_ns;
    uint32_t first_second; /* nothing earlier is held whole */
    struct buffer entries;
    struct buffer recent; /* finds the entry for a node and a second, most of the time */
};

void history_open(struct history *history, int64_t length_ns, int64_t now_ns, int64_t now_unix_ns);
void history_add(struct history *history, uint32_t node, int64_t time_ns, int64_t cpu_ns);
/* Drops what is older than the history's length. Returns whether any entries went. */
bool history_expire(struct history *history, int64_t now_ns);
/* Drops the older half early, to make room. Returns whether any entries went. */
bool history_shed(struct history *history);
void history_free(struct history *history);

uint32_t history_second(const struct history *history, int64_t time_ns);
int64_t history_time_ns(const struct history *history, uint32_t second);
/* The earliest time that is held. */
int64_t history_start_ns(const struct history *history);

static inline size_t history_count(const struct history *history)
{
    return BUFFER_COUNT(&history->entries, struct history_entry);
}

static inline const struct history_entry *history_entry(const struct history *history, size_t index)
{
    return (const struct history_entry *)history->entries.data + index;
}
