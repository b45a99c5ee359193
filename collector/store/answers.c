/* Turns a request into its snapshot: the right samples, its times, and comments on anything that
 * its reader would not expect. */
#include "collector/store/requests_private.h"

#include "collector/base/clock.h"
#include "collector/base/explain.h"
#include "collector/store/late_names.h"

#include <errno.h>
#include <string.h>

enum {
    /* The two clocks are read one after the other; a smaller shift between them is noise. */
    CLOCK_NOISE_NS = 20 * MILLISECOND_NS,
};

/* What is added to a monotonic time to give Unix time, as the system clock now has it. */
static int64_t unix_offset_ns(const struct history *history)
{
    const int64_t offset_ns = clock_ns(CLOCK_REALTIME) - monotonic_ns();
    const int64_t whole_ns =
        (history->origin_ns + offset_ns + SECOND_NS / 2) / SECOND_NS * SECOND_NS;
    const int64_t aligned_ns = whole_ns - history->origin_ns;
    return llabs(aligned_ns - offset_ns) < CLOCK_NOISE_NS ? aligned_ns : offset_ns;
}

/* The nearest edge of a bucket, which may be long before the first. */
static int64_t nearest_edge_ns(const struct history *history, int64_t time_ns)
{
    const int64_t shifted_ns = time_ns - history->origin_ns + SECOND_NS / 2;
    return history->origin_ns + (shifted_ns / SECOND_NS - (shifted_ns % SECOND_NS < 0)) * SECOND_NS;
}

int answers_place_in_history(const struct requests *requests, struct profile_request *request,
                             struct reason *why)
{
    const struct history *const history = &requests->store.history;
    if (history->length_ns == 0)
        return explain(why, -ERANGE, "from and to need the history, which --history 0 turns off");
    const int64_t now_ns = monotonic_ns(), offset_ns = unix_offset_ns(history);
    const int64_t from_ns = request->query.from_unix_ns - offset_ns;
    const int64_t to_ns = MINIMUM(request->query.to_unix_ns, INT64_MAX / 2) - offset_ns;
    if (from_ns >= now_ns || to_ns <= history_start_ns(history))
        return explain(why, -ERANGE,
                       "nothing from that time is held: the history covers the last %lld s",
                       (long long)((now_ns - history_start_ns(history)) / SECOND_NS));

    /* Whole buckets, and at least one that is held. */
    const int64_t first_ns = history_time_ns(history, history->first_second);
    const int64_t last_ns = history_time_ns(history, history_second(history, now_ns));
    request->start_ns = MINIMUM(nearest_edge_ns(history, from_ns), last_ns);
    const bool until_now = request->query.until_now || to_ns > now_ns - CLOCK_NOISE_NS;
    request->end_ns = until_now ? now_ns : nearest_edge_ns(history, to_ns);
    request->end_ns = MAXIMUM(request->end_ns, MAXIMUM(request->start_ns, first_ns) + SECOND_NS);
    request->end_ns = MINIMUM(request->end_ns, now_ns);
    return 0;
}

static int export_past(struct requests *requests, const struct profile_request *request,
                       struct snapshot *snapshot)
{
    const struct history *const history = &requests->store.history;
    const int64_t start_ns = MAXIMUM(request->start_ns, history_start_ns(history));
    const uint32_t first = history_second(history, start_ns);
    const uint32_t last = history_second(history, request->end_ns - 1);
    struct tally tally = {.kind = PROFILE_CPU};
    size_t bytes_held = 0;
    for (size_t i = 0; i < history_count(history); i++) {
        const struct history_entry *const entry = history_entry(history, i);
        if (entry->second >= first && entry->second <= last)
            tally_add(&tally, entry->node, (const int64_t[SAMPLE_VALUES]){entry->cpu_ns},
                      &bytes_held);
    }
    const int error =
        store_export(&requests->store, &tally, request->query.pid, requests->main_module, snapshot);
    tally_free(&tally, &bytes_held);

    const int64_t offset_ns = unix_offset_ns(history);
    snapshot->time_unix_ns = start_ns + offset_ns;
    snapshot->duration_ns = MAXIMUM(request->end_ns - start_ns, 1);
    if (start_ns > request->start_ns ||
        request->query.to_unix_ns > request->end_ns + offset_ns + SECOND_NS)
        snapshot_add_comment(snapshot,
                             "only part of the window is held in the history: the %lld s from "
                             "%lld to %lld (Unix time)",
                             (long long)((snapshot->duration_ns + SECOND_NS / 2) / SECOND_NS),
                             (long long)(snapshot->time_unix_ns / SECOND_NS),
                             (long long)((request->end_ns + offset_ns) / SECOND_NS));
    return error;
}

static int64_t period_of(const struct requests *requests, const struct profile_query *query)
{
    if (query->kind == PROFILE_CPU || query->kind == PROFILE_WALL)
        return SECOND_NS / query_hz(query, requests->settings);
    return query->kind == PROFILE_HEAP ? requests->settings->heap_rate_bytes : 1;
}

static void add_comments(const struct requests *requests, const struct profile_request *request,
                         struct snapshot *snapshot)
{
    const struct profile_query *const query = &request->query;
    const char *const notes = request->notes.data;
    for (size_t at = 0; at < request->notes.size; at += strlen(notes + at) + 1)
        snapshot_add_comment(snapshot, "%s", notes + at);
    if (request->has_fast_samples)
        snapshot_add_comment(
            snapshot,
            "system time is left out: above the kernel's tick (%d Hz), busy threads "
            "are sampled by perf events, in user mode only",
            requests->rate_hz_max);
    else if (request->fast)
        snapshot_add_comment(snapshot, "sampled at the kernel's tick, %d Hz, and scaled up: %s",
                             requests->rate_hz_max,
                             query_is_past(query)
                                 ? "the history is kept at no higher rate"
                                 : "a higher rate needs a busy thread and perf events "
                                   "(kernel.perf_event_paranoid at most 2, and no seccomp filter)");
    if (requests->service.kinds_off & 1U << query->kind)
        snapshot_add_comment(snapshot, "this profile is switched off: start the program with %s",
                             query->kind == PROFILE_HEAP ? "--heap" : "--locks");
    else if (query->pid != 0 && snapshot->samples.size == 0)
        snapshot_add_comment(snapshot, "there are no samples from a process %d", query->pid);
}

int answers_snapshot(struct requests *requests, const struct profile_request *request,
                     struct snapshot *snapshot)
{
    const struct profile_query *const query = &request->query;
    int error;
    if (query_is_past(query)) {
        error = export_past(requests, request, snapshot);
    } else {
        const bool from_start = kind_accumulates(query->kind) && query->duration_ns == 0;
        error = store_export_sum(&requests->store,
                                 from_start ? &requests->totals[query->kind]
                                            : &(struct tally){.kind = query->kind},
                                 query->peak ? &requests->peak : &request->tally, query->pid,
                                 requests->main_module, snapshot);
        snapshot->time_unix_ns = request->start_ns + clock_ns(CLOCK_REALTIME) - monotonic_ns();
        snapshot->duration_ns = request->end_ns - request->start_ns;
    }
    snapshot->period = period_of(requests, query);
    add_comments(requests, request, snapshot);
    if (error == 0)
        late_names_apply(requests->gatherer, snapshot);
    if (error < 0)
        snapshot_free(snapshot);
    return error;
}

int answers_timeline(const struct requests *requests, struct timeline *timeline)
{
    const struct history *const history = &requests->store.history;
    const uint32_t first = history->first_second, end = history_second(history, monotonic_ns());
    timeline->start_unix_ns = history_time_ns(history, first) + unix_offset_ns(history);
    if (history->length_ns == 0 || end <= first)
        return 0;
    struct timeline_point *const seconds =
        buffer_extend(&timeline->points, (end - first) * sizeof *seconds);
    if (!seconds)
        return -ENOMEM;
    for (size_t i = 0; i < history_count(history); i++) {
        const struct history_entry *const entry = history_entry(history, i);
        if (entry->second >= first && entry->second < end)
            seconds[entry->second - first].cpu_ns += entry->cpu_ns;
    }
    return 0;
}
