/* From a start, an end and a length, as a user gave them, to a query's window in the past. */
#pragma once

#include "collector/store/service.h"

/* It has a start, an end or both. An end with neither start nor length is a moment of the heap. */
struct past_window {
    bool has_from, has_to;
    int64_t from_unix_ns, to_unix_ns;
    int64_t duration_ns; /* or 0. It counts only if the start or the end is missing. */
};

enum past_window_result { PAST_WINDOW_VALID, PAST_WINDOW_NOT_BEGUN, PAST_WINDOW_EMPTY };

/* A start alone runs until now. The query is changed only if the window is valid. */
static inline enum past_window_result past_window_resolve(const struct past_window *window,
                                                          int64_t now_unix_ns,
                                                          struct profile_query *query)
{
    const bool is_moment = !window->has_from && window->duration_ns == 0;
    int64_t to_ns = window->has_to ? window->to_unix_ns : now_unix_ns;
    int64_t from_ns = window->has_from ? window->from_unix_ns : to_ns - window->duration_ns;
    if (!is_moment && from_ns >= now_unix_ns)
        return PAST_WINDOW_NOT_BEGUN;
    if (!window->has_to && window->duration_ns > 0)
        to_ns = from_ns + window->duration_ns;
    /* In a query, a start of 0 means that there is none. */
    from_ns = is_moment ? 0 : MAXIMUM(from_ns, 1);
    if (from_ns >= to_ns)
        return PAST_WINDOW_EMPTY;
    query->from_unix_ns = from_ns;
    query->to_unix_ns = to_ns;
    query->until_now = to_ns >= now_unix_ns;
    return PAST_WINDOW_VALID;
}
