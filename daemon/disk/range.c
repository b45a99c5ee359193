#include "daemon/disk/range.h"

#include "daemon/disk/parts.h"
#include "daemon/disk/spans.h"
#include "proto/labels.h"
#include "proto/merge.h"

enum { COMMENTS_MAX = 32 };

/* Threads are worked out from wall time. */
static enum series series_read(const struct range *range)
{
    return series_of(range->kind == PROFILE_THREADS ? PROFILE_WALL : range->kind);
}

static bool is_wanted(const struct range *range, const struct chunk_site *site, enum series series)
{
    return site->series == series && (range->pid == 0 || site->pid == (uint64_t)range->pid);
}

static void add_values(struct chunk_copier *copier, uint64_t site, const int64_t values[2])
{
    chunk_sum(copier->to, &(struct chunk_entry){
                              chunk_copy(copier, CHUNK_SITES, site), 0, 1, {values[0], values[1]}});
}

/* Its ids may be labels that the program has set itself. */
static bool is_of_trace(const struct range *range, const struct chunk *chunk,
                        const struct chunk_site *site)
{
    return span_is_set(&site->span) ? span_filter_takes(&range->trace, &site->span)
                                    : labels_pass(chunk_text(chunk, site->labels), &range->trace);
}

static void add_amounts(struct range *range, struct chunk_copier *copier,
                        const struct chunk_entry *entry)
{
    const size_t sites = chunk_count(range->sum, CHUNK_SITES);
    const bool has_span = span_is_set(&chunk_site_of(copier->from, entry)->span);
    /* Without its span, a sample of one trace would be left out. */
    copier->drops_spans = range->spans >= SPANS_SHOWN_MAX && !span_filter_is_on(&range->trace);
    add_values(copier, entry->site, entry->values);
    range->spans += has_span && chunk_count(range->sum, CHUNK_SITES) > sites;
    range->lost_spans |= has_span && copier->drops_spans;
}

static void take_state(struct range *range, struct chunk_copier *copier)
{
    if (chunk_state(copier->from)->until_ms >= range->state.until_ms)
        range->state = chunk_copy_state(copier);
}

static void add_entries(struct range *range, const struct chunk *chunk, int64_t from, int64_t to)
{
    CLEANUP(chunk_copier_free) struct chunk_copier copier = {range->sum, .from = chunk};
    FOR_EACH_CHUNK_ENTRY (entry, chunk) {
        const struct chunk_site *const site = chunk_site_of(chunk, entry);
        const bool is_comment = site->series == SERIES_COMMENT && site->key == range->kind &&
                                (site->pid == 0 || is_wanted(range, site, SERIES_COMMENT));
        struct chunk_entry part;
        if (!(is_comment ||
              (is_wanted(range, site, series_read(range)) && is_of_trace(range, chunk, site))) ||
            !chunk_entry_cut(entry, from, to, &part))
            continue;
        if (is_comment && range->comments == COMMENTS_MAX) {
            chunk_sum_comment(range->sum, range->kind, MORE_COMMENTS, 0, 1);
            continue;
        }
        const size_t sites = chunk_count(range->sum, CHUNK_SITES);
        /* Several processes may have had the same comment. */
        if (is_comment)
            chunk_sum_comment(range->sum, range->kind, chunk_text(chunk, site->labels), 0, 1);
        else
            add_amounts(range, &copier, &part);
        range->comments += is_comment && chunk_count(range->sum, CHUNK_SITES) > sites;
    }
    if (chunk_state(chunk)->since_ms / 1000 < to)
        take_state(range, &copier);
}

static bool add_chunk(struct range *range, int64_t id, int64_t from, int64_t to)
{
    CLEANUP(chunk_free) struct chunk chunk = {0};
    const bool loaded = parts_load(range->disk, id, &chunk);
    if (loaded)
        add_entries(range, &chunk, from, to);
    return loaded;
}

static bool store_has_spans(const struct range *range, int64_t first, int64_t last)
{
    return RUN(range->disk,
               "SELECT 1 FROM chunks WHERE service = ? AND sealed = ? AND until_ms >= ? AND"
               " since_ms / 1000 <= ? LIMIT 1",
               range->service, SEALED_WITH_SPANS, first * 1000, last);
}

/* A roll-up has no spans, so its chunks stand in for it while there is room for theirs. */
static bool needs_spans(struct range *range, int64_t first, int64_t last)
{
    if ((series_read(range) != SERIES_CPU && series_read(range) != SERIES_WALL) ||
        !store_has_spans(range, first, last))
        return false;
    const bool has_room = range->spans < SPANS_SHOWN_MAX || span_filter_is_on(&range->trace);
    range->lost_spans |= !has_room;
    return has_room;
}

/* A roll-up serves if the range takes in all of its own time, or none. Otherwise, and if it is
 * damaged, its chunks do. */
static void add_children(struct range *range, int64_t parent, int64_t parent_level, int64_t from,
                         int64_t to)
{
    STATEMENT rows = QUERY(
        range->disk,
        "SELECT id, level, run, since_ms, until_ms FROM chunks WHERE service = ? AND"
        " parent BETWEEN ? AND ? AND level BETWEEN 0 AND ? AND first_second < ? AND until_ms >= ?",
        range->service, parent == NO_ROLL_UP ? AWAITS_ROLL_UP : parent, parent, parent_level - 1,
        to, from * 1000);
    while (range->sum->error == 0 && database_next(range->disk, rows)) {
        const int64_t id = sqlite3_column_int64(rows, 0), level = sqlite3_column_int64(rows, 1);
        const int64_t run = sqlite3_column_int64(rows, 2);
        const int64_t start = column_milliseconds(rows, 3) / 1000,
                      last = column_milliseconds(rows, 4) / 1000;
        const bool has_only_wanted_run = range->run == 0 || run == range->run;
        if (!has_only_wanted_run && run != 0)
            continue;
        const bool serves =
            has_only_wanted_run && (level == 0 || ((to <= start || (from <= start && last < to)) &&
                                                   !needs_spans(range, start, last)));
        if (serves && add_chunk(range, id, from, to))
            continue;
        if (level == 0)
            range->damaged++;
        else
            add_children(range, id, level, from, to);
    }
}

void range_add_amounts(struct range *range, int64_t from_second, int64_t to_second)
{
    add_children(range, NO_ROLL_UP, LEVEL_LIMIT, from_second, to_second);
}

void range_add_live(struct range *range, int64_t chunk_id, int64_t second, bool subtract)
{
    CLEANUP(chunk_free) struct chunk chunk = {0};
    if (!parts_load(range->disk, chunk_id, &chunk)) {
        range->damaged++;
        return;
    }
    CLEANUP(chunk_copier_free) struct chunk_copier copier = {range->sum, .from = &chunk};
    /* What was live at a chunk's start is dated to its first second. */
    const int64_t end = MAXIMUM(second, chunk_state(&chunk)->since_ms / 1000 + 1);
    FOR_EACH_CHUNK_ENTRY (entry, &chunk) {
        const int64_t negated[] = {value_sum(~entry->values[0], 1),
                                   value_sum(~entry->values[1], 1)};
        if (entry->first_second < end &&
            is_wanted(range, chunk_site_of(&chunk, entry), SERIES_LIVE))
            add_values(&copier, entry->site, subtract ? negated : entry->values);
    }
    take_state(range, &copier);
}
