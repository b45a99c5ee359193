/* Answers from the history: the profile of a past window or moment, and the timeline. */
#include "collector/store/requests_private.h"

#include "collector/base/clock.h"
#include "collector/base/explain.h"
#include "collector/base/instant.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

enum {
    NEARLY_NOW_NS = 20 * MILLISECOND_NS,
    COMMENTS_BYTES_MAX = 4096,
};

/* Whole seconds of the history: from `first`, and before `end`. */
struct window {
    uint32_t first;
    uint32_t end;
};

static bool is_moment(const struct profile_query *query)
{
    return query->kind == PROFILE_HEAP && query->from_unix_ns == 0;
}

static int64_t held_since_ns(const struct history *history, const struct profile_query *query)
{
    const int64_t live_ns = history_start_ns(history, SERIES_LIVE);
    const int64_t amounts_ns = history_start_ns(history, series_of(query->kind));
    if (query->kind != PROFILE_HEAP)
        return amounts_ns;
    return is_moment(query) ? live_ns : MAXIMUM(live_ns, amounts_ns);
}

/* The nearest edge of a second, which may be long before the first. */
static int64_t nearest_edge_ns(const struct history *history, int64_t time_ns)
{
    const int64_t shifted_ns = time_ns - history->origin_ns + SECOND_NS / 2;
    return history->origin_ns + (shifted_ns / SECOND_NS - (shifted_ns % SECOND_NS < 0)) * SECOND_NS;
}

static int64_t from_unix_ns(const struct history *history, int64_t unix_ns)
{
    return MINIMUM(unix_ns, INT64_MAX / 2) - history_unix_offset_ns(history);
}

int past_place(const struct requests *requests, struct profile_request *request, struct reason *why)
{
    const struct history *const history = &requests->store.history;
    const struct profile_query *const query = &request->query;
    if (history->length_ns == 0)
        return explain(why, -ERANGE, "from and to need the history, which --history 0 turns off");
    if (query->kind == PROFILE_THREADS)
        return explain(why, -EINVAL, "no history is kept of threads");
    const int64_t now_ns = monotonic_ns(), held_ns = held_since_ns(history, query);
    const int64_t from_ns = from_unix_ns(history, query->from_unix_ns);
    const int64_t to_ns = from_unix_ns(history, query->to_unix_ns);
    if (from_ns >= now_ns || to_ns <= held_ns)
        return explain(why, -ERANGE,
                       "nothing from that time is held: the history covers the last %lld s",
                       (long long)((now_ns - held_ns) / SECOND_NS));

    /* Whole seconds, and at least one that is held. */
    const int64_t first_ns = history_time_ns(history, history_second(history, held_ns));
    const int64_t last_ns = history_time_ns(history, history_second(history, now_ns));
    request->start_ns = MINIMUM(nearest_edge_ns(history, from_ns), last_ns);
    const bool until_now = query->until_now || to_ns > now_ns - NEARLY_NOW_NS;
    request->end_ns = until_now ? now_ns : nearest_edge_ns(history, to_ns);
    request->end_ns = MAXIMUM(request->end_ns, MAXIMUM(request->start_ns, first_ns) + SECOND_NS);
    request->end_ns = MINIMUM(request->end_ns, now_ns);
    return 0;
}

/* The newest come first, so that theirs are the spans that there is room for. */
static void tally_amounts(const struct store *store, const struct profile_query *query,
                          struct window window, struct tally *tally, size_t *bytes_held)
{
    const enum series series = series_of(tally->kind);
    for (size_t i = history_count(&store->history, series); i-- > 0;) {
        struct history_entry entry = history_entry(&store->history, series, i);
        const struct trace_span *const span = history_span(&store->history, series, i);
        if (!entry_clip(&entry, window.first, window.end))
            continue;
        if (span)
            tally_add_in(tally, entry.node, entry_total(&entry, 0),
                         query_span(query, store_node_pid(store, entry.node), span), bytes_held);
        else
            tally_add(
                tally, entry.node,
                (const int64_t[SAMPLE_VALUES]){entry_total(&entry, 0), entry_total(&entry, 1)},
                bytes_held);
    }
}

static void explain_shed_spans(const struct history *history, enum series series,
                               struct window window, struct snapshot *snapshot)
{
    const uint32_t spanned = history->tracks[series].first_spanned_second;
    char text[INSTANT_TEXT_MAX];
    if (window.first < spanned)
        snapshot_add_comment(
            snapshot, "to keep within its memory, the history has let go of spans from before %s",
            instant_format(history_time_ns(history, spanned) + history_unix_offset_ns(history),
                           text));
}

static void tally_changes(const struct history *history, struct window window, int sign,
                          struct tally *tally, size_t *bytes_held)
{
    for (size_t i = 0, count = history_count(history, SERIES_LIVE); i < count; i++) {
        const struct history_entry entry = history_entry(history, SERIES_LIVE, i);
        if (entry.second >= window.first && entry.second < window.end)
            tally_change_live(tally, entry.node, sign * entry.values[0], sign * entry.values[1],
                              bytes_held);
    }
}

static void tally_moment(const struct store *store, uint32_t end, struct tally *tally,
                         size_t *bytes_held)
{
    struct history_entry live;
    for (size_t cursor = 0; live_totals_next(&store->live, &cursor, &live);)
        tally_change_live(tally, live.node, live.values[0], live.values[1], bytes_held);
    tally_changes(&store->history, (struct window){end, UINT32_MAX}, -1, tally, bytes_held);
}

/* Those that were recorded at the time, unless the request has them anyway. */
static void add_recorded_comments(const struct store *store, const struct profile_request *request,
                                  struct window window, struct snapshot *snapshot)
{
    const struct buffer *const known[] = {&snapshot->comments, &request->notes};
    for (size_t i = 0; i < history_count(&store->history, SERIES_COMMENT); i++) {
        struct history_entry entry = history_entry(&store->history, SERIES_COMMENT, i);
        if (!entry_clip(&entry, window.first, window.end) ||
            store_node_key(store, entry.node) != request->query.kind ||
            !query_takes_pid(&request->query, store_node_pid(store, entry.node)))
            continue;
        const char *const text = store_node_labels(store, entry.node);
        bool is_new = snapshot->comments.size < COMMENTS_BYTES_MAX;
        for (size_t j = 0; j < COUNT_OF(known); j++)
            is_new &=
                !known[j]->data || !memmem(known[j]->data, known[j]->size, text, strlen(text) + 1);
        if (is_new)
            snapshot_add_comment(snapshot, "%s", text);
    }
}

static void date_window(const struct history *history, const struct profile_request *request,
                        int64_t start_ns, struct snapshot *snapshot)
{
    const int64_t offset_ns = history_unix_offset_ns(history);
    char first[INSTANT_TEXT_MAX], last[INSTANT_TEXT_MAX];
    snapshot->time_unix_ns = start_ns + offset_ns;
    snapshot->duration_ns = MAXIMUM(request->end_ns - start_ns, 1);
    if (start_ns > request->start_ns ||
        request->query.to_unix_ns > request->end_ns + offset_ns + SECOND_NS)
        snapshot_add_comment(snapshot,
                             "only part of the window is held in the history: the %lld s from "
                             "%s to %s",
                             (long long)((snapshot->duration_ns + SECOND_NS / 2) / SECOND_NS),
                             instant_format(snapshot->time_unix_ns, first),
                             instant_format(request->end_ns + offset_ns, last));
}

int past_export(struct requests *requests, const struct profile_request *request,
                struct snapshot *snapshot)
{
    const struct store *const store = &requests->store;
    const struct history *const history = &store->history;
    const struct profile_query *const query = &request->query;
    const int64_t start_ns = MAXIMUM(request->start_ns, held_since_ns(history, query));
    struct window window = {history_second(history, start_ns),
                            history_second(history, request->end_ns - 1) + 1};
    struct tally tally = {.kind = query->kind};
    size_t bytes_held = 0;
    if (is_moment(query)) {
        /* The history may have been shortened since the request was placed. */
        window.end = MAXIMUM(window.end, window.first);
        window.first = window.end - 1;
        tally_moment(store, window.end, &tally, &bytes_held);
        snapshot->time_unix_ns =
            MAXIMUM(request->end_ns, start_ns) + history_unix_offset_ns(history);
    } else {
        tally_amounts(store, query, window, &tally, &bytes_held);
        explain_shed_spans(history, series_of(query->kind), window, snapshot);
        if (query->kind == PROFILE_HEAP)
            tally_changes(history, window, 1, &tally, &bytes_held);
        date_window(history, request, start_ns, snapshot);
    }
    const int error = store_export(store, &tally, query->pid, requests->main_module, snapshot);
    tally_free(&tally, &bytes_held);
    if (recorder_caveat(query->kind) && !(requests->service.kinds_off & 1U << query->kind))
        snapshot_add_comment(snapshot, "%s", recorder_caveat(query->kind));
    add_recorded_comments(store, request, window, snapshot);
    return error;
}

static void plot_series(const struct store *store, enum series series, struct window window,
                        uint32_t step, struct timeline_point *points)
{
    for (size_t i = 0, count = history_count(&store->history, series); i < count; i++) {
        struct history_entry entry = history_entry(&store->history, series, i);
        if (!entry_clip(&entry, MAXIMUM(window.first, store->history.tracks[series].first_second),
                        window.end) ||
            (series == SERIES_WALL && store_node_is_running(store, entry.node)))
            continue;
        for (uint32_t second = entry.second; second < entry_end(&entry); second++) {
            struct timeline_point *const point = &points[(second - window.first) / step];
            if (series == SERIES_CPU)
                point->cpu_ns = bounded_sum(point->cpu_ns, entry.values[0]);
            else if (series == SERIES_WALL)
                point->waiting_ns = bounded_sum(point->waiting_ns, entry.values[0]);
            else
                point->memory_bytes = MAXIMUM(point->memory_bytes, entry.values[0]);
        }
    }
}

static uint32_t second_near(const struct history *history, int64_t unix_ns, struct window held)
{
    const int64_t time_ns = MINIMUM(from_unix_ns(history, unix_ns), monotonic_ns());
    const uint32_t second = history_second(history, nearest_edge_ns(history, time_ns));
    return MINIMUM(MAXIMUM(second, held.first), held.end);
}

static int add_present_run(const struct requests *requests, struct timeline *timeline)
{
    const struct history *const history = &requests->store.history;
    const int64_t offset_ns = history_unix_offset_ns(history);
    const struct module *const main = modules_get(requests->modules, requests->main_module);
    struct run run = {.start_unix_ns = history->opened_ns + offset_ns,
                      .end_unix_ns = monotonic_ns() + offset_ns};
    if (main)
        build_id_format(main->info.build_id, main->info.build_id_size, run.build_id);
    return buffer_append(&timeline->runs, &run, sizeof run);
}

int past_timeline(const struct requests *requests, const struct timeline_query *query,
                  struct timeline *timeline)
{
    const struct history *const history = &requests->store.history;
    const int64_t offset_ns = history_unix_offset_ns(history);
    const uint32_t oldest = history->tracks[SERIES_CPU].first_second;
    const struct window held = {oldest, MAXIMUM(history_second(history, monotonic_ns()), oldest)};
    const struct window window = {second_near(history, query->from_unix_ns, held),
                                  query->to_unix_ns ? second_near(history, query->to_unix_ns, held)
                                                    : held.end};
    const uint32_t seconds = window.end > window.first ? window.end - window.first : 0;
    const int64_t wanted = MINIMUM(query->step_ns / SECOND_NS, INT32_MAX);
    const uint32_t step =
        MAXIMUM((uint32_t)wanted, (MAXIMUM(seconds, 1) - 1) / TIMELINE_POINTS_MAX + 1);
    timeline->start_unix_ns = history_time_ns(history, window.first) + offset_ns;
    timeline->oldest_unix_ns = history_time_ns(history, oldest) + offset_ns;
    timeline->step_ns = step * SECOND_NS;
    const int error = add_present_run(requests, timeline);
    if (error < 0 || history->length_ns == 0 || seconds == 0)
        return error;
    struct timeline_point *const points =
        buffer_extend(&timeline->points, ((seconds - 1) / step + 1) * sizeof *points);
    if (!points)
        return -ENOMEM;
    plot_series(&requests->store, SERIES_CPU, window, step, points);
    plot_series(&requests->store, SERIES_WALL, window, step, points);
    plot_series(&requests->store, SERIES_RESIDENT, window, step, points);
    /* Wall time may have been shed, to keep within its memory. */
    const uint32_t wall_first = MINIMUM(history->tracks[SERIES_WALL].first_second, window.end);
    for (uint64_t second = window.first; second < wall_first; second += step)
        points[(second - window.first) / step].waiting_ns = -1;
    return 0;
}
