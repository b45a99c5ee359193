/* Into a chunk and out of it: news gets its names, and a chunk becomes a profile that has them. */
#pragma once

#include "collector/store/news.h"
#include "collector/symbol/symbolizer.h"
#include "proto/chunk.h"

/* What a chunk's state says that its news does not. */
struct chunk_origin {
    pid_t pid;
    const char *command_line; /* each argument ends with NUL */
    size_t command_line_size;
    uint32_t kinds;
    int hz;
    int64_t heap_rate_bytes;
};

/* Fills an empty chunk, which the caller frees whatever the result. The deadline is that of
 * symbolizer_find. */
int chunk_from_news(const struct news *news, const struct chunk_origin *origin,
                    struct symbolizer *symbolizer, int64_t deadline_ns, struct chunk *chunk);

/* Makes a sample of each entry, whatever its seconds, and a comment of each one that is. Those of
 * SERIES_LIVE give the last two values, and any other the first two. The snapshot has the state's
 * times, and its `names` take over the chunk, which is left empty. The caller sets the kind and
 * the period, and frees the snapshot whatever the result. */
int chunk_to_snapshot(struct chunk *chunk, struct snapshot *snapshot);
/* The same, but it sets the kind and the period too. */
int stored_snapshot(struct chunk *chunk, enum profile_kind kind, struct snapshot *snapshot);
