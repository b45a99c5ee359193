#include "daemon/disk/open_chunk.h"

#include "collector/base/clock.h"

enum {
    LENGTH_MS_MAX = 600 * 1000,
    CHUNKS_IN_A_HISTORY_MIN = 8, /* since a chunk expires as a whole */
    CLOCK_NOISE_MS = 500,
    ENTRIES_MAX = 400 * 1000,
    NODES_MAX = 200 * 1000,
    TEXT_BYTES_MAX = 8 << 20,
    STATES_MAX = 10 * 1000,
};

int64_t open_chunk_clock_step_ms(const struct open_chunk *open, const struct chunk_state *news)
{
    const int64_t step_ms = news->clock_offset_ms - chunk_state(&open->chunk)->clock_offset_ms;
    return open_chunk_is_empty(open) || llabs(step_ms) < CLOCK_NOISE_MS ? 0 : step_ms;
}

bool open_chunk_is_continued_by(const struct open_chunk *open, const struct chunk_state *news)
{
    return !news->restates_live && open_chunk_clock_step_ms(open, news) == 0 &&
           llabs(news->since_ms - chunk_state(&open->chunk)->until_ms) < CLOCK_NOISE_MS;
}

bool open_chunk_is_full(const struct open_chunk *open, int64_t history_ns)
{
    const struct chunk *const chunk = &open->chunk;
    const struct chunk_state *const state = chunk_state(chunk);
    const int64_t length_ms = history_ns / MILLISECOND_NS / CHUNKS_IN_A_HISTORY_MIN;
    return state->until_ms - state->since_ms >= MINIMUM(length_ms, LENGTH_MS_MAX) ||
           chunk_count(chunk, CHUNK_ENTRIES) - open->beginning.rows[CHUNK_ENTRIES] >= ENTRIES_MAX ||
           chunk_count(chunk, CHUNK_NODES) - open->beginning.rows[CHUNK_NODES] >= NODES_MAX ||
           chunk->text.size - open->beginning_text_bytes >= TEXT_BYTES_MAX ||
           chunk_count(chunk, CHUNK_STATES) >= STATES_MAX || chunk->error != 0;
}

/* A reader finds an entry by its chunk's times, so none may lie after them. A change in what is
 * live counts only within its chunk, so none may lie before them either. */
static struct chunk_entry fit_in_time(struct chunk_entry entry, uint64_t series,
                                      const struct chunk_state *state)
{
    const int64_t last_second = state->until_ms / 1000;
    if (series == SERIES_LIVE)
        entry.first_second = MAXIMUM(entry.first_second, state->since_ms / 1000);
    entry.first_second = MINIMUM(entry.first_second, last_second);
    entry.seconds =
        series == SERIES_LIVE ? 1 : MINIMUM(entry.seconds, last_second + 1 - entry.first_second);
    return entry;
}

void open_chunk_add(struct open_chunk *open, const struct chunk *news)
{
    CLEANUP(chunk_copier_free) struct chunk_copier copier = {&open->chunk, .from = news};
    struct chunk_state state = chunk_copy_state(&copier);
    if (open_chunk_is_empty(open)) {
        open->first_second = state.since_ms / 1000;
    } else {
        state.since_ms = chunk_state(&open->chunk)->since_ms;
        state.until_ms = MAXIMUM(state.until_ms, chunk_state(&open->chunk)->until_ms);
    }
    FOR_EACH_CHUNK_ENTRY (entry, news) {
        struct chunk_entry copy = fit_in_time(*entry, chunk_site_of(news, entry)->series, &state);
        copy.site = chunk_copy(&copier, CHUNK_SITES, entry->site);
        chunk_append(&open->chunk, CHUNK_ENTRIES, &copy);
        open->first_second = MINIMUM(open->first_second, copy.first_second);
    }
    if (open_chunk_is_empty(open)) {
        open->beginning = chunk_mark(&open->chunk);
        open->beginning_text_bytes = open->chunk.text.size;
    }
    chunk_append(&open->chunk, CHUNK_STATES, &state);
}

/* Most sites' blocks have all been freed, so they are added up before any stack is copied. */
static void carry_live(const struct chunk *from, int64_t second, struct chunk *to)
{
    CLEANUP(chunk_free) struct chunk sums = {0};
    FOR_EACH_CHUNK_ENTRY (entry, from)
        if (chunk_site_of(from, entry)->series == SERIES_LIVE)
            chunk_sum(&sums, &(struct chunk_entry){
                                 entry->site, second, 1, {entry->values[0], entry->values[1]}});
    CLEANUP(chunk_copier_free) struct chunk_copier copier = {to, .from = from};
    FOR_EACH_CHUNK_ENTRY (sum, &sums) {
        if (sum->values[0] == 0 && sum->values[1] == 0)
            continue;
        struct chunk_entry copy = *sum;
        copy.site = chunk_copy(&copier, CHUNK_SITES, sum->site);
        chunk_append(to, CHUNK_ENTRIES, &copy);
    }
}

void open_chunk_restart(struct open_chunk *open, const struct chunk_state *news)
{
    CLEANUP(chunk_free) struct chunk old = open->chunk;
    *open = (struct open_chunk){0};
    if (!news->restates_live)
        carry_live(&old, news->since_ms / 1000, &open->chunk);
}
