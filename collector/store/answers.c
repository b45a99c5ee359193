/* Turns a request into its snapshot: the right samples, its times, and comments on anything that
 * its reader would not expect. */
#include "collector/store/requests_private.h"

#include "collector/base/clock.h"
#include "collector/store/late_names.h"

#include <string.h>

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
    request_explain_kernel(request, snapshot);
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
                                   "(kernel.perf_event_paranoid at most 2, no seccomp filter, "
                                   "and ulimit -i over 4100)");
    if (requests->service.kinds_off & 1U << query->kind)
        snapshot_add_comment(snapshot, "this profile is switched off: start the program with %s",
                             query->kind == PROFILE_HEAP ? "--heap" : "--locks");
    else if (query->pid != 0 && snapshot->samples.size == 0)
        snapshot_add_comment(snapshot, "there are no samples from a process %d", query->pid);
    else if (query->kind == PROFILE_MUTEX && snapshot->samples.size == 0 &&
             requests->totals[PROFILE_BLOCK].count > 0)
        snapshot_add_comment(snapshot, "waits on conditions, semaphores and direct futexes, as for "
                                       "Rust's locks, have no known holder: see block");
}

int answers_snapshot(struct requests *requests, const struct profile_request *request,
                     struct snapshot *snapshot)
{
    const struct profile_query *const query = &request->query;
    int error;
    if (query_is_past(query)) {
        error = past_export(requests, request, snapshot);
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
