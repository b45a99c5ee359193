/* A short range is read from its chunks, to the second. A longer one, or one with a damaged
 * chunk, comes from the minutes' totals. */
#include "collector/base/clock.h"
#include "daemon/disk/parts.h"
#include "daemon/disk/points.h"
#include "daemon/disk/services.h"
#include "proto/merge.h"

#include <errno.h>

enum { DEFAULT_SECONDS = 15 * 60, FINE_SECONDS_MAX = 2 * 3600, DEFAULT_POINTS_MAX = 7200 };

static int64_t to_second(int64_t unix_ns)
{
    return MINIMUM(MAXIMUM(unix_ns, 0) / SECOND_NS, CHUNK_SECOND_LIMIT);
}

/* False if one is damaged. */
static bool add_chunks(struct disk *disk, int64_t service, const struct points *points, int64_t to)
{
    STATEMENT rows = QUERY(
        disk,
        "SELECT id FROM chunks WHERE service = ? AND level = 0 AND since_ms < ? AND until_ms >= ?",
        service, (to + POINTS_LATENESS_SECONDS) * 1000, points->first_second * 1000);
    while (database_next(disk, rows)) {
        CLEANUP(chunk_free) struct chunk chunk = {0};
        if (!parts_load(disk, sqlite3_column_int64(rows, 0), &chunk))
            return false;
        points_add(points, &chunk, 0);
    }
    return true;
}

static void add_minutes(struct disk *disk, int64_t service, const struct points *points, int64_t to)
{
    STATEMENT rows = QUERY(
        disk,
        "SELECT (minute * 60 - ?2) / ?4, cpu_ns, waiting_ns, memory_bytes FROM runs JOIN minutes"
        " ON run = runs.id WHERE service = ?1 AND minute >= ?2 / 60 AND minute * 60 < ?3",
        service, points->first_second, to, points->step_seconds);
    while (database_next(disk, rows)) {
        const uint64_t index = (uint64_t)sqlite3_column_int64(rows, 0);
        const int64_t memory_bytes = sqlite3_column_int64(rows, 3);
        if (index >= points->count)
            continue;
        struct timeline_point *const point = &points->each[index];
        point->cpu_ns = value_sum(point->cpu_ns, sqlite3_column_int64(rows, 1));
        point->waiting_ns = value_sum(point->waiting_ns, sqlite3_column_int64(rows, 2));
        point->memory_bytes = MAXIMUM(point->memory_bytes, memory_bytes);
    }
}

/* If there are too many, the newest. */
static void add_runs(struct disk *disk, const struct stored_service *service, int64_t from,
                     int64_t to, struct buffer *runs)
{
    STATEMENT rows =
        QUERY(disk,
              "SELECT " RUN_COLUMNS " FROM (SELECT * FROM runs WHERE service = ? AND until_ms >= ?"
              " AND since_ms < ? ORDER BY id DESC LIMIT ?) AS runs ORDER BY id",
              service->id, from * 1000, (to + 1) * 1000, TIMELINE_RUNS_MAX);
    while (database_next(disk, rows)) {
        const struct run run = run_from_row(disk, service, rows);
        if (buffer_append(runs, &run, sizeof run) < 0)
            database_fail(disk, -ENOMEM, "there is too little memory for the timeline");
    }
}

static int64_t choose_step(int64_t seconds, int64_t wanted, bool is_fine)
{
    const int64_t points_max = wanted > 0 ? TIMELINE_POINTS_MAX - 1 : DEFAULT_POINTS_MAX;
    const int64_t step = MAXIMUM(MAXIMUM(wanted, 1), ROUND_UP(seconds, points_max) / points_max);
    return is_fine ? step : ROUND_UP(step, 60);
}

/* False if it is to be read again, by minutes. */
static bool read_timeline(struct disk *disk, const struct stored_service *service,
                          const struct timeline_query *query, bool by_minutes,
                          struct timeline *timeline)
{
    STATEMENT held = QUERY(
        disk, "SELECT min(since_ms), max(until_ms) FROM chunks WHERE service = ? AND level = 0",
        service->id);
    if (!database_next(disk, held))
        return true;
    const struct run *const run = &service->last_run;
    /* A second that is still going on would look like a dip. */
    const int64_t is_over = run->ending != RUN_GOING_ON;
    const int64_t oldest = column_milliseconds(held, 0) / 1000,
                  newest = column_milliseconds(held, 1) / 1000 + is_over;
    const bool has_range = query->from_unix_ns != 0 || query->to_unix_ns != 0;
    const int64_t asked_to = query->to_unix_ns != 0 ? to_second(query->to_unix_ns)
                             : has_range            ? newest
                                                    : to_second(run->end_unix_ns) + is_over;
    int64_t from =
        query->from_unix_ns != 0 ? to_second(query->from_unix_ns) : asked_to - DEFAULT_SECONDS;
    from = MAXIMUM(from, oldest);
    const int64_t to = MAXIMUM(MINIMUM(asked_to, newest), from);
    const bool is_fine = !by_minutes && to - from <= FINE_SECONDS_MAX;
    const int64_t step = choose_step(to - from, to_second(query->step_ns), is_fine);
    from -= is_fine ? 0 : from % 60;

    const size_t count = (size_t)(ROUND_UP(to - from, step) / step);
    const struct points points = {buffer_extend(&timeline->points, count * sizeof *points.each),
                                  count, from, step};
    timeline->start_unix_ns = from * SECOND_NS;
    timeline->step_ns = step * SECOND_NS;
    timeline->oldest_unix_ns = oldest * SECOND_NS;
    if (!points.each)
        database_fail(disk, -ENOMEM, "there is too little memory for the timeline");
    else if (!is_fine)
        add_minutes(disk, service->id, &points, to);
    else if (!add_chunks(disk, service->id, &points, to))
        return false;
    add_runs(disk, service, from, to, &timeline->runs);
    return true;
}

int disk_read_timeline(struct disk *disk, const struct stored_service *service,
                       const struct timeline_query *query, struct timeline *timeline,
                       struct reason *why)
{
    database_begin(disk, false);
    if (!read_timeline(disk, service, query, false, timeline)) {
        timeline_free(timeline);
        read_timeline(disk, service, query, true, timeline);
    }
    return database_end(disk, why);
}
