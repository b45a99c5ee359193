/* A source of samples, as the collector thread drives it. Any member may be null. */
#pragma once

#include "collector/base/lock.h"
#include "collector/sample/collection.h"

/* What the leader wants of every process in the family. */
struct demand {
    int32_t hz[PROFILE_KIND_COUNT]; /* 0 for a kind that nobody is watching */
    int32_t fast_hz; /* the highest CPU rate that a request wants, if it is above the tick */
    uint32_t signal; /* whether sleeping threads may be signalled */
    uint32_t store;  /* tells this leader's store from any earlier one; never 0 */
};

/* A request is about to be answered. */
struct flush {
    uint32_t round;
    uint32_t kinds;  /* bit (1 << kind) */
    int64_t time_ns; /* a time within their windows, for what is found only now */
    uint32_t signal;
};

struct source {
    uint32_t kinds; /* bit (1 << kind) for each kind of profile that it gives */
    bool (*is_off)(void);
    /* Gets the samples of its kinds that come from the rings, in place of the sink. */
    void (*take)(struct collection *collection, const struct sample *sample,
                 const struct record *record);
    /* Called each time the collector wakes, after the rings were drained. `routine` is set a few
     * times a second while the host is busy, and about once a second otherwise. Returns when it
     * must be called next, or NO_DEADLINE. */
    int64_t (*tick)(struct collection *collection, const struct demand *demand, bool routine);
    /* Hands the sink all that it has for those kinds, and its comments on them. */
    void (*flush)(struct collection *collection, const struct flush *flush);
    /* What it hands the sink from now on goes to a store that knows nothing of this process. */
    void (*leader_changed)(struct collection *collection);
    /* The profiler has stopped, or this is a forked child, whose descriptors and timers are
     * already gone: forget everything. */
    void (*reset)(bool forked);
};

extern const struct source cpu_source, wall_source, threadcreate_source, heap_source, locks_source,
    runtimes_source;
