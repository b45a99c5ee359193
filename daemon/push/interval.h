/* The profiles of a stretch of one source's news. Each sample is in one interval only, even if it
 * came too late for the interval that it is dated in. */
#pragma once

#include "collector/store/snapshot.h"
#include "proto/chunk.h"

struct interval {
    int64_t since_ms; /* its time, as Unix time */
    int64_t until_ms;
    int64_t from_second; /* the entries that it takes */
    int64_t to_second;
};

/* How many intervals of about that length the news makes. It is one, unless there is a backlog. */
size_t interval_count(const struct chunk *news, int64_t length_ns);
struct interval interval_at(const struct chunk *news, size_t index, size_t count);

/* Fills an empty snapshot, which the caller frees whatever the result. The news begins with all
 * that is live, so that a heap profile has what was live at the interval's end, beside what was
 * allocated in it. -ENODATA if it would have no sample. */
int interval_snapshot(const struct chunk *news, const struct interval *interval,
                      enum profile_kind kind, struct snapshot *snapshot);
