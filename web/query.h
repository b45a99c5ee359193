/* Reads a profile route's parameters. Those it does not know, it ignores. */
#pragma once

#include "collector/store/service.h"
#include "proto/render.h"

enum { QUERY_SECONDS_DEFAULT = 30, QUERY_SECONDS_MAX = 3600 };

struct query {
    struct profile_query profile;
    struct render_options options;
    int64_t delta_ns; /* between the two snapshots of a cumulative profile, or 0 for just one */
};

/* Where parameters come from. `find` returns a decoded value, or null. */
struct parameters {
    const char *(*find)(const void *context, const char *name);
    const void *context;
};

/* For the timeline's route. Fails as query_parse does. */
int query_parse_timeline(struct parameters parameters, int64_t now_unix_ns,
                         struct timeline_query *query, struct reason *why);
/* Whether they ask for one trace or span. With no window, that is in all of the history. */
bool query_names_trace(struct parameters parameters);
/* -EINVAL, with a reason that names the parameter. */
int query_parse(const struct profile_type *type, struct parameters parameters, int64_t now_unix_ns,
                struct query *query, struct reason *why);
