/* The chunk that a writer is filling, as it is in memory. */
#pragma once

#include "proto/chunk_bytes.h"

/* Zeroed, it is empty. Its state rows each cover all of it so far. */
struct open_chunk {
    struct chunk chunk;
    int64_t first_second; /* the earliest of any entry's, and of its own time */
    /* Its size after its first news, with all that is live. Only what it grows by fills it. */
    struct chunk_mark beginning;
    size_t beginning_text_bytes;
};

static inline bool open_chunk_is_empty(const struct open_chunk *open)
{
    return chunk_count(&open->chunk, CHUNK_STATES) == 0;
}

/* Whether news carries on where the chunk ends, by the same clock. */
bool open_chunk_is_continued_by(const struct open_chunk *open, const struct chunk_state *news);
/* Whether the system clock was set between the chunk and the news, and if so by how much. */
int64_t open_chunk_clock_step_ms(const struct open_chunk *open, const struct chunk_state *news);
/* Whether it is as long, or takes as much memory, as a chunk should. */
bool open_chunk_is_full(const struct open_chunk *open, int64_t history_ns);

void open_chunk_add(struct open_chunk *open, const struct chunk *news);
/* Empties it for `news`. Unless that restates it, what is live is carried over. */
void open_chunk_restart(struct open_chunk *open, const struct chunk_state *news);
