/* Between requests.c, answers.c and past.c. */
#pragma once

#include "collector/store/requests.h"

enum { WALL_DEFAULT_HZ = 50 };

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
