#include "daemon/disk/sealing.h"

#include "collector/base/clock.h"
#include "daemon/disk/parts.h"
#include "daemon/disk/spans.h"

#include <malloc.h>

enum { CHUNKS_IN_A_ROLL_UP = 6, LEVEL_MAX = 8, COMMENTS_MAX = 256, STRIPPED_AT_ONCE_MAX = 4 };

/* It shares a transaction with the next chunk, which must not run out of time on its account. */
#define SUMMING_NS_MAX (4 * SECOND_NS)

/* In this order, neighbours differ least. */
static int compare_entries(const void *left, const void *right, void *chunk)
{
    const struct chunk_entry *const a = left, *const b = right;
    const uint64_t keys[][2] = {{chunk_site_of(chunk, a)->series, chunk_site_of(chunk, b)->series},
                                {(uint64_t)a->first_second, (uint64_t)b->first_second},
                                {a->site, b->site}};
    size_t i = 0;
    while (i + 1 < COUNT_OF(keys) && keys[i][0] == keys[i][1])
        i++;
    return compare_words(&keys[i][0], &keys[i][1]);
}

/* After this the chunk's index of entries is stale. */
static int pack(struct chunk *chunk, struct buffer *part)
{
    const struct buffer *const entries = &chunk->rows[CHUNK_ENTRIES];
    if (entries->size > 0)
        qsort_r(entries->data, chunk_count(chunk, CHUNK_ENTRIES), sizeof(struct chunk_entry),
                compare_entries, chunk);
    return part_make(chunk, &(struct chunk_mark){0}, true, part);
}

static void rewrite(struct disk *disk, int64_t id, struct chunk *chunk)
{
    CLEANUP(buffer_free) struct buffer part = {0};
    if (pack(chunk, &part) < 0)
        return;
    RUN(disk, "DELETE FROM parts WHERE chunk = ?", id);
    RUN(disk, "UPDATE chunks SET bytes = 0 WHERE id = ?", id);
    part_insert(disk, id, &part);
}

/* One that cannot be read stays as it is. */
static void compact(struct disk *disk, int64_t id)
{
    CLEANUP(chunk_free) struct chunk chunk = {0};
    const bool is_loaded = parts_load(disk, id, &chunk);
    if (is_loaded)
        rewrite(disk, id, &chunk);
    RUN(disk, "UPDATE chunks SET sealed = ? WHERE id = ?",
        is_loaded && chunk_has_spans(&chunk) ? SEALED_WITH_SPANS : SEALED, id);
}

static void strip(struct disk *disk, int64_t id)
{
    CLEANUP(chunk_free) struct chunk chunk = {0};
    CLEANUP(chunk_free) struct chunk stripped = {0};
    if (parts_load(disk, id, &chunk)) {
        spans_strip(&chunk, &stripped);
        rewrite(disk, id, &stripped);
    }
    RUN(disk, "UPDATE chunks SET sealed = ? WHERE id = ?", SEALED_AND_STRIPPED, id);
}

struct roll_up {
    struct chunk chunk;
    int64_t start_second; /* of the time that it stands for */
    int64_t end_second;
    size_t comments;
};

/* What lies before the roll-up's own time keeps its seconds, for the ranges that end there. */
static void add_to_roll_up(struct roll_up *roll_up, const struct chunk *from)
{
    CLEANUP(chunk_copier_free)
    struct chunk_copier copier = {&roll_up->chunk, from, .drops_spans = true};
    FOR_EACH_CHUNK_ENTRY (entry, from) {
        const uint64_t series = chunk_site_of(from, entry)->series;
        if (series == SERIES_LIVE || series == SERIES_RESIDENT)
            continue;
        if (series == SERIES_COMMENT && roll_up->comments == COMMENTS_MAX) {
            chunk_sum_comment(&roll_up->chunk, chunk_site_of(from, entry)->key, MORE_COMMENTS,
                              roll_up->start_second, roll_up->end_second - roll_up->start_second);
            continue;
        }
        const size_t sites = chunk_count(&roll_up->chunk, CHUNK_SITES);
        struct chunk_entry copy = *entry, part;
        copy.site = chunk_copy(&copier, CHUNK_SITES, entry->site);
        roll_up->comments += series == SERIES_COMMENT && copy.site > sites;
        if (chunk_entry_cut(&copy, 0, roll_up->start_second, &part))
            chunk_sum(&roll_up->chunk, &part);
        if (!chunk_entry_cut(&copy, roll_up->start_second, CHUNK_SECOND_LIMIT, &part))
            continue;
        part.first_second = roll_up->start_second;
        part.seconds = roll_up->end_second - roll_up->start_second;
        chunk_sum(&roll_up->chunk, &part);
    }
    const struct chunk_state state = chunk_copy_state(&copier);
    chunk_append(&roll_up->chunk, CHUNK_STATES, &state);
}

#define AWAITING "FROM chunks WHERE service = ?1 AND parent = -1 AND level = ?2"
_Static_assert(AWAITS_ROLL_UP == -1, "as that clause has it");

/* False if one of the chunks is damaged, or their sum is too large or too slow. */
static bool make_roll_up(struct disk *disk, int64_t service, int64_t level, struct buffer *part)
{
    STATEMENT times = QUERY(disk, "SELECT min(since_ms), max(until_ms) " AWAITING, service, level);
    STATEMENT ids = QUERY(disk, "SELECT id " AWAITING " ORDER BY id", service, level);
    if (!database_next(disk, times))
        return false;
    struct roll_up roll_up = {.start_second = column_milliseconds(times, 0) / 1000,
                              .end_second = column_milliseconds(times, 1) / 1000 + 1};
    bool whole = roll_up.start_second < roll_up.end_second;
    const int64_t deadline_ns = monotonic_ns() + SUMMING_NS_MAX;
    while (whole && database_next(disk, ids)) {
        CLEANUP(chunk_free) struct chunk chunk = {0};
        whole = parts_load(disk, sqlite3_column_int64(ids, 0), &chunk);
        if (whole)
            add_to_roll_up(&roll_up, &chunk);
        whole &= monotonic_ns() < deadline_ns;
    }
    whole = whole && pack(&roll_up.chunk, part) == 0 &&
            (int64_t)part->size <= disk_chunk_bytes_max(disk);
    chunk_free(&roll_up.chunk);
    return whole;
}

static void roll_up_level(struct disk *disk, int64_t service, int64_t level)
{
    CLEANUP(buffer_free) struct buffer part = {0};
    int64_t id = NO_ROLL_UP;
    if (make_roll_up(disk, service, level, &part)) {
        RUN(disk,
            "INSERT INTO chunks SELECT NULL, ?1, CASE min(run) WHEN max(run) THEN min(run) ELSE 0 "
            "END,"
            " ?2 + 1, -1, min(first_second), min(since_ms), max(until_ms), 0, 0, 1 " AWAITING,
            service, level);
        id = sqlite3_last_insert_rowid(disk->database);
        part_insert(disk, id, &part);
    }
    RUN(disk, "UPDATE chunks SET parent = ?3 WHERE id IN (SELECT id " AWAITING ")", service, level,
        id);
    malloc_trim(0);
}

void seal_chunks(struct disk *disk, int64_t service)
{
    for (int64_t id; (id = RUN(disk, "SELECT id " AWAITING " AND NOT sealed", service, 0)) != 0;)
        compact(disk, id);
    for (int64_t count = 0, id;
         count < STRIPPED_AT_ONCE_MAX && (id = spans_choose_excess(disk)) != 0; count++)
        strip(disk, id);
    for (int64_t level = 0; level < LEVEL_MAX; level++)
        if (RUN(disk, "SELECT count(*) " AWAITING, service, level) >= CHUNKS_IN_A_ROLL_UP)
            roll_up_level(disk, service, level);
}
