/* Between requests.c, answers.c, notes.c and past.c. */
#pragma once

#include "collector/store/requests.h"

enum { WALL_DEFAULT_HZ = 50 };

#define COMMENTS_INTERVAL_NS (10 * SECOND_NS)

#define FOR_EACH_REQUEST(request, requests)                                                        \
    for (__typeof__ (&(requests)->open[0])(request) = (requests)->open;                            \
         (request) < (requests)->open + OPEN_REQUESTS_MAX; (request)++)

static inline bool request_is_gathering(const struct profile_request *request)
{
    return request->state == REQUEST_OPEN || request->state == REQUEST_FLUSHING;
}

/* For a comment, whose `pid` is 0 if it concerns all. */
static inline bool query_takes_pid(const struct profile_query *query, pid_t pid)
{
    return query->pid == 0 || pid == 0 || query->pid == pid;
}

/* The span with which a query's tally is to keep a sample, or null. */
static inline const struct trace_span *query_span(const struct profile_query *query, pid_t pid,
                                                  const struct trace_span *span)
{
    return span && query_takes_pid(query, pid) && span_filter_takes(&query->trace, span) ? span
                                                                                         : NULL;
}

static inline bool query_is_past(const struct profile_query *query)
{
    return query->from_unix_ns != 0 || query->to_unix_ns != 0;
}

static inline bool kind_accumulates(enum profile_kind kind)
{
    return kind != PROFILE_CPU && kind != PROFILE_WALL && kind != PROFILE_THREADS;
}

static inline int query_hz(const struct profile_query *query, const struct settings *settings)
{
    if (query->hz > 0)
        return query->hz;
    return query->kind == PROFILE_WALL ? WALL_DEFAULT_HZ : settings->hz;
}

/* Sets the window of a request for the past, or says why there is none. */
int past_place(const struct requests *requests, struct profile_request *request,
               struct reason *why);
int past_export(struct requests *requests, const struct profile_request *request,
                struct snapshot *snapshot);
int past_timeline(const struct requests *requests, const struct timeline_query *query,
                  struct timeline *timeline);

int answers_snapshot(struct requests *requests, const struct profile_request *request,
                     struct snapshot *snapshot);
