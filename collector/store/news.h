/* What has entered the history since its follower last asked, on its way to a store on disk. */
#pragma once

#include "collector/channel/span.h"
#include "collector/store/series.h"
#include "collector/store/snapshot.h"

/* A sample's first two values are spread evenly over these whole seconds of Unix time. They may lie
 * long before the last news, as for a wait that has only now ended. */
struct news_span {
    enum series series;
    uint32_t seconds;
    int64_t first_second;
    struct trace_span of_trace; /* that the time was spent in, or none */
};

/* Zeroed, it is empty. */
struct news {
    /* Its kind, times and period mean nothing. A sample with no stack has SNAPSHOT_NO_NODE. */
    struct snapshot snapshot;
    struct buffer spans;   /* struct news_span, one for each sample */
    int64_t since_unix_ns; /* where the last news ended, unless some was dropped for lack of room */
    int64_t until_unix_ns;
    int64_t clock_offset_ns; /* Unix time less monotonic time; it changes if the clock is set */
    /* Its SERIES_LIVE samples replace all earlier ones: they add up to all that is live. That is so
     * of a follower's first news, and after some was dropped. */
    bool restates_live;
    /* No thread has run lately. Until further news, each second is taken to have the SERIES_WALL
     * and SERIES_RESIDENT samples of the last one that has them whole. */
    bool is_idle;
};

static inline void news_free(struct news *news)
{
    snapshot_free(&news->snapshot);
    buffer_free(&news->spans);
}
