/* A service's history at a glance: a few totals for each step of time, and its runs. */
#pragma once

#include "collector/base/buffer.h"
#include "collector/channel/frame.h"

enum { TIMELINE_POINTS_MAX = 86400, TIMELINE_RUNS_MAX = 1000, RUN_COMMAND_MAX = 512 };

/* A member that is 0 is left to the service. With no range, the step is a second. */
struct timeline_query {
    int64_t from_unix_ns;
    int64_t to_unix_ns;
    int64_t step_ns; /* whole seconds; the service may choose a longer one */
};

struct timeline_point {
    int64_t cpu_ns;
    int64_t waiting_ns; /* the wall time of the threads that were not running, or -1 if not held */
    int64_t memory_bytes; /* the most that was resident */
};

/* Stores on disk hold these numbers. */
enum run_ending {
    RUN_GOING_ON,
    RUN_ENDED,         /* nobody could tell how */
    RUN_EXITED,        /* `code` is its status */
    RUN_SIGNALLED,     /* `code` is the signal */
    RUN_OUT_OF_MEMORY, /* by the OOM killer */
    RUN_LEFT,          /* pprofd stopped following it, or was killed */
    RUN_ENDING_COUNT,
};

struct run {
    pid_t pid; /* 0 for the present run, whose id and command the server knows */
    enum run_ending ending;
    int code;
    int64_t start_unix_ns;
    int64_t end_unix_ns; /* while it goes on, the last that is known of it */
    char build_id[BUILD_ID_TEXT_MAX];
    char command[RUN_COMMAND_MAX]; /* its arguments, with spaces between them */
};

/* Zeroed, it is empty. */
struct timeline {
    int64_t start_unix_ns;
    int64_t step_ns;
    int64_t oldest_unix_ns; /* that is held, whatever the range */
    struct buffer points;   /* struct timeline_point */
    struct buffer runs;     /* struct run: those that overlap the range, oldest first */
};

static inline void timeline_free(struct timeline *timeline)
{
    buffer_free(&timeline->points);
    buffer_free(&timeline->runs);
}
