/* What the collector thread gives the sources of samples to work with. */
#pragma once

#include "collector/base/settings.h"
#include "collector/sample/sample.h"
#include "collector/unwind/unwinder.h"

enum { OWN_THREADS_MAX = 2, ROOT_FRAMES_MAX = 2 };

struct record;

struct collection {
    const struct settings *settings;
    struct unwinder unwinder;
    struct counters counters;
    struct sink sink;
    /* Gets each sample that came from a ring, on its way to the sink. */
    void (*dispatch)(const struct sample *sample, const struct record *record);
    void (*guard_signal_overflow)(void); /* see struct agent_host */
    pid_t pid;
    int64_t now_ns; /* the time given to what the collector itself finds */
    _Atomic pid_t own_threads[OWN_THREADS_MAX]; /* the profiler's; 0 where there is none */
    struct buffer text;                         /* for reading /proc */
    /* The C library's frames at the root of every thread but the main one, once they are known. */
    frame_t root_frames[ROOT_FRAMES_MAX];
};
