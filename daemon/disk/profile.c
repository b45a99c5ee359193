/* Turns a query into the seconds to read, and says how what was found differs from what was asked.
 */
#include "collector/base/clock.h"
#include "collector/base/explain.h"
#include "daemon/disk/range.h"
#include "daemon/disk/services.h"
#include "daemon/disk/spans.h"
#include "proto/chunk_names.h"
#include "proto/types.h"

#include "collector/base/instant.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

enum {
    /* A window may differ from what is held by this much without a comment. */
    SLACK_MS = 1500,
    /* While a run goes on, the waits of its last seconds are yet to come. */
    WALL_LAG_SECONDS = 2,
};

/* In Unix seconds. */
struct window {
    int64_t from;
    int64_t to;
    bool is_moment; /* of the heap: totals until `to`, and not the change since `from` */
};

/* What the chunks cover of a window, in Unix milliseconds. */
struct coverage {
    int64_t since_ms;
    int64_t until_ms;
    int64_t held_ms;
};

PRINTF_LIKE(2, 3) static void comment(const struct range *range, const char *format, ...)
{
    struct reason text;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text.text, sizeof text.text, format, arguments);
    va_end(arguments);
    chunk_sum_comment(range->sum, range->kind, text.text, 0, 1);
}

static int64_t nearest_second(int64_t unix_ns)
{
    return MINIMUM((MAXIMUM(unix_ns, 0) / (SECOND_NS / 2) + 1) / 2, CHUNK_SECOND_LIMIT - 1);
}

/* The chunk that was last begun by that second, or 0. */
static int64_t chunk_at(const struct range *range, int64_t second, bool must_cover)
{
    return RUN(range->disk,
               "SELECT id FROM chunks WHERE service = ?1 AND level = 0 AND since_ms < ?2 AND"
               " (until_ms >= ?2 OR NOT ?3) ORDER BY until_ms >= ?2 DESC, id DESC LIMIT 1",
               range->service, second * 1000, must_cover);
}

/* The totals of a cumulative profile are those of one run. */
static struct window whole_run_until(struct range *range, int64_t chunk_id, int64_t to)
{
    range->run = RUN(range->disk, "SELECT run FROM chunks WHERE id = ?", chunk_id);
    const int64_t since_ms = RUN(
        range->disk, "SELECT min(since_ms) FROM chunks WHERE run = ? AND level = 0", range->run);
    return (struct window){MINIMUM(MAXIMUM(since_ms, 0) / 1000, to - 1), to, true};
}

static int64_t last_chunk(const struct range *range)
{
    return RUN(range->disk, "SELECT max(id) FROM chunks WHERE service = ? AND level = 0",
               range->service);
}

static int64_t read_milliseconds(const struct range *range, const char *sql, int64_t value)
{
    STATEMENT row = QUERY(range->disk, sql, value);
    return database_next(range->disk, row) ? column_milliseconds(row, 0) : 0;
}

/* All of the last run, even what is dated after its end because the clock was set back. */
static struct window whole_last_run(struct range *range)
{
    const int64_t chunk_id = last_chunk(range);
    const int64_t until_ms = read_milliseconds(range,
                                               "SELECT max(until_ms) FROM chunks WHERE level = 0 "
                                               "AND run = (SELECT run FROM chunks WHERE id = ?)",
                                               chunk_id);
    return whole_run_until(range, chunk_id, until_ms / 1000 + 1);
}

static struct window last_window(struct range *range, const struct run *run, int64_t duration_ns)
{
    const int64_t held_until_ms =
        read_milliseconds(range, "SELECT until_ms FROM chunks WHERE id = ?", last_chunk(range));
    const int64_t last = held_until_ms / 1000,
                  lost_ms = run->end_unix_ns / MILLISECOND_NS - held_until_ms;
    struct reason ending, described;
    run_describe(run, &described);
    ending = described;
    if (lost_ms > SLACK_MS)
        explain(&ending, 0, "%s, but its last %lld s were not stored", described.text,
                (long long)(lost_ms + 500) / 1000);
    if (range->kind == PROFILE_THREADS) {
        const int64_t first = run->start_unix_ns / SECOND_NS;
        const int64_t second = MAXIMUM(
            last - 1 -
                (run->ending == RUN_GOING_ON || run->ending == RUN_LEFT ? WALL_LAG_SECONDS : 0),
            MINIMUM(first + 1, last));
        comment(
            range,
            "%s; these threads are worked out from its last second of wall time, and have no ids",
            ending.text);
        return (struct window){second, second + 1, false};
    }
    if (duration_ns == 0) {
        comment(range, "%s; this is %s", ending.text,
                lost_ms > SLACK_MS ? "the last moment that was" : "its last moment");
        return whole_last_run(range);
    }
    comment(range, "%s; this is the last %g s of the store", ending.text,
            (double)duration_ns / SECOND_NS);
    const int64_t from = nearest_second(held_until_ms * MILLISECOND_NS - duration_ns);
    return (struct window){MINIMUM(from, MAXIMUM(last - 1, 0)), last + 1, false};
}

static struct window choose_window(struct range *range, const struct stored_service *service,
                                   const struct profile_query *query)
{
    if (query->to_unix_ns == 0)
        return last_window(range, &service->last_run, query->duration_ns);
    const int64_t from = nearest_second(query->from_unix_ns);
    const int64_t now = nearest_second(clock_ns(CLOCK_REALTIME));
    const int64_t to = query->until_now ? now + 1 : nearest_second(query->to_unix_ns);
    if (query->from_unix_ns == 0 && query->kind == PROFILE_HEAP)
        return whole_run_until(range, chunk_at(range, to, false), to);
    return (struct window){MINIMUM(from, to - 1), to, false};
}

static bool read_coverage(const struct range *range, struct window window,
                          struct coverage *coverage)
{
    STATEMENT row = QUERY(
        range->disk,
        "SELECT min(max(since_ms, ?2)), max(min(until_ms, ?3)),"
        " total(min(until_ms, ?3) - max(since_ms, ?2)), count(*) FROM chunks WHERE service = ?1"
        " AND level = 0 AND until_ms >= ?2 AND since_ms < ?3 AND ?4 IN (0, run)",
        range->service, window.from * 1000, window.to * 1000, range->run);
    if (!database_next(range->disk, row) || sqlite3_column_int64(row, 3) == 0)
        return false;
    *coverage = (struct coverage){column_milliseconds(row, 0), column_milliseconds(row, 1),
                                  column_milliseconds(row, 2)};
    coverage->until_ms = MAXIMUM(coverage->until_ms, coverage->since_ms + 1);
    return true;
}

static void refuse_window(const struct range *range)
{
    struct coverage all = {0};
    char first[INSTANT_TEXT_MAX], last[INSTANT_TEXT_MAX];
    read_coverage(&(struct range){range->disk, .service = range->service},
                  (struct window){.to = CHUNK_SECOND_LIMIT}, &all);
    database_fail(range->disk, -ERANGE,
                  "nothing from that time is held: the store goes from %s to %s",
                  instant_format(all.since_ms * MILLISECOND_NS, first),
                  instant_format(all.until_ms * MILLISECOND_NS, last));
}

static bool clock_was_set_back(const struct range *range, struct window window)
{
    return RUN(
        range->disk,
        "SELECT 1 FROM (SELECT lag(until_ms) OVER (PARTITION BY run ORDER BY id) - since_ms AS step"
        " FROM chunks WHERE service = ?1 AND level = 0 AND until_ms >= ?2 AND since_ms < ?3 AND"
        " ?4 IN (0, run)) WHERE step > ?5 LIMIT 1",
        range->service, window.from * 1000, window.to * 1000, range->run, SLACK_MS);
}

static void explain_coverage(const struct range *range, struct window window,
                             const struct coverage *coverage)
{
    char first[INSTANT_TEXT_MAX], last[INSTANT_TEXT_MAX];
    instant_format(coverage->since_ms * MILLISECOND_NS, first);
    instant_format(coverage->until_ms * MILLISECOND_NS, last);
    const int64_t span_ms = coverage->until_ms - coverage->since_ms;
    const int64_t short_ms =
        MAXIMUM(coverage->since_ms - window.from * 1000, window.to * 1000 - coverage->until_ms);
    const bool went_back = clock_was_set_back(range, window);
    if (went_back)
        comment(
            range,
            "the system clock was set back, so the store has %lld s that are dated from %s to %s",
            (long long)coverage->held_ms / 1000, first, last);
    else if (coverage->held_ms > span_ms + SLACK_MS)
        comment(range, "runs overlap in time, so the store has %lld s that are dated from %s to %s",
                (long long)coverage->held_ms / 1000, first, last);
    if (window.is_moment && window.to * 1000 - coverage->until_ms > SLACK_MS)
        comment(range,
                "nothing was being recorded at that time; this is the last moment before it, %s",
                last);
    else if (short_ms > SLACK_MS || (!went_back && coverage->held_ms < span_ms - SLACK_MS))
        comment(range, "only part of the window is held in the store: %lld s, between %s and %s",
                (long long)(coverage->held_ms + 500) / 1000, first, last);
    if (window.is_moment && RUN(range->disk, "SELECT since_ms FROM runs WHERE id = ?", range->run) <
                                coverage->since_ms - SLACK_MS)
        comment(range,
                "its totals count from %s, since the store no longer has the start of the run",
                first);
}

static void explain_spans(const struct range *range, struct window window)
{
    if (range->kind != PROFILE_CPU && range->kind != PROFILE_WALL)
        return;
    STATEMENT row =
        QUERY(range->disk,
              "SELECT until_ms FROM chunks WHERE service = ? AND sealed = ? AND"
              " until_ms >= ? AND since_ms < ? ORDER BY until_ms DESC LIMIT 1",
              range->service, SEALED_AND_STRIPPED, window.from * 1000, window.to * 1000);
    char text[INSTANT_TEXT_MAX];
    if (database_next(range->disk, row))
        comment(range, "to keep within its size, the store has let go of spans from before %s",
                instant_format(column_milliseconds(row, 0) * MILLISECOND_NS, text));
    if (range->lost_spans)
        comment(range, SPANS_LEFT_OUT_COMMENT);
}

static void explain_contents(const struct range *range)
{
    const char *const flag = profile_type_of_kind(range->kind)->flag;
    bool has_samples = false;
    FOR_EACH_CHUNK_ENTRY (entry, range->sum)
        has_samples |= chunk_site_of(range->sum, entry)->series != SERIES_COMMENT;
    if (range->damaged > 0)
        comment(range,
                "the store is damaged: %zu of its chunks, of up to ten minutes each, could not be "
                "read and are missing here",
                range->damaged);
    else if (!has_samples && flag && !(range->state.kinds & 1U << range->kind))
        comment(range, "this profile was switched off: start the program with %s", flag);
    else if (!has_samples && range->pid != 0)
        comment(range, "there are no samples from a process %d", range->pid);
}

/* Each thread has as much wall time as the window is long. A running one's is spread over many
 * stacks, so what is rounded off one is carried to the next. */
static void count_threads(struct chunk *sum, int64_t window_ns)
{
    struct chunk_entry *const entries = sum->rows[CHUNK_ENTRIES].data;
    struct value_reader reader = {profile_type_of_kind(PROFILE_WALL), .period = window_ns};
    for (size_t i = 0; i < chunk_count(sum, CHUNK_ENTRIES); i++) {
        int64_t shown[SAMPLE_VALUES];
        value_reader_next(&reader, (const int64_t[SAMPLE_VALUES]){MAXIMUM(entries[i].values[0], 0)},
                          shown);
        entries[i].values[0] = shown[0];
    }
}

/* The chunk that has what was live when a window began, or 0 if no run was going on. If that time
 * is not held, the change is counted from the first that is. */
static int64_t baseline_chunk(const struct range *range, struct window window)
{
    const int64_t covering = chunk_at(range, window.from, true);
    return covering ? covering
                    : RUN(range->disk,
                          "SELECT chunks.id FROM chunks JOIN runs ON runs.id = run WHERE "
                          "chunks.service = ?1 AND level = 0"
                          " AND runs.since_ms < ?2 AND chunks.since_ms >= ?2 AND chunks.since_ms < "
                          "?3 ORDER BY chunks.id LIMIT 1",
                          range->service, window.from * 1000, window.to * 1000);
}

static void add_live(struct range *range, struct window window, bool is_last)
{
    const int64_t before = window.is_moment ? 0 : baseline_chunk(range, window);
    range_add_live(range, is_last ? last_chunk(range) : chunk_at(range, window.to, false),
                   window.to, false);
    if (before != 0)
        range_add_live(range, before, window.from, true);
}

static void read_profile(struct range *range, const struct stored_service *service,
                         const struct profile_query *query)
{
    const struct window window = choose_window(range, service, query);
    struct coverage coverage;
    if ((window.is_moment && range->run == 0) || !read_coverage(range, window, &coverage)) {
        refuse_window(range);
        return;
    }
    range_add_amounts(range, window.from, window.to);
    if (range->kind == PROFILE_HEAP)
        add_live(range, window, query->to_unix_ns == 0);
    if (range->kind == PROFILE_THREADS)
        count_threads(range->sum, (coverage.until_ms - coverage.since_ms) * MILLISECOND_NS);
    explain_coverage(range, window, &coverage);
    explain_spans(range, window);
    explain_contents(range);
    const bool is_snapshot = window.is_moment || range->kind == PROFILE_THREADS;
    range->state.since_ms = is_snapshot ? coverage.until_ms : coverage.since_ms;
    range->state.until_ms = coverage.until_ms;
    chunk_append(range->sum, CHUNK_STATES, &range->state);
    if (range->sum->error)
        database_fail(range->disk, range->sum->error,
                      "that range has too many stacks for one profile: ask for less");
}

int disk_read_profile(struct disk *disk, const struct stored_service *service,
                      const struct profile_query *query, struct chunk *chunk, struct reason *why)
{
    database_begin(disk, false);
    read_profile(&(struct range){disk, service->id, query->kind, query->pid, .sum = chunk,
                                 .trace = query->trace},
                 service, query);
    return database_end(disk, why);
}
