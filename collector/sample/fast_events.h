/* What the collector shares with the signal handler about perf events, by descriptor. */
#pragma once

#include "collector/sample/threads.h"

enum { FAST_FDS_MAX = 1024 };

struct fast_event {
    /* Stored with release before the event is enabled. It is never cleared, so that a signal which
     * arrives after its event was closed is still known for ours. */
    struct thread *_Atomic thread;
    _Atomic int64_t period_ns;
    _Atomic uint32_t taken; /* signals handled since the collector last looked */
    _Atomic uint32_t lost;  /* those of them that found no room */

    /* The collector's own. */
    bool open;
    pid_t tid;
    int64_t opened_ns;
    int64_t closed_ns;
    int64_t active_ns;
};

extern struct fast_event fast_events[FAST_FDS_MAX];
