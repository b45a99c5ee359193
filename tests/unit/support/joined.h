/* The real gatherer, with one joined process, and a sink that asserts what must hold of every
 * sample. One is open at a time. */
#pragma once

#include "collector/gather/remote/remotes.h"
#include "collector/store/sites.h"

enum { JOINED_HZ = 100 };

struct joined {
    pid_t pid;
    struct remote *remote;
    /* What has reached the sink. CPU time is in `cpu_ns`, by its stream. */
    int64_t totals[PROFILE_KIND_COUNT][SAMPLE_VALUES];
    int64_t cpu_ns[CPU_STREAM_FAST + 1];
    uint64_t labelled;
    uint64_t with_text;
    bool sweep_wanted; /* sites are swept at the next tick */
    uint32_t round;
    void (*observe)(const struct sample *sample); /* may be null */

    struct settings settings;
    struct modules modules;
    struct sites sites;
    struct gatherer gatherer;
    struct remotes remotes;
};

/* Takes over `shared`, which is a mapping. */
struct joined *joined_open(pid_t pid, struct shared_channel *shared);
void joined_close(struct joined *joined);

/* A turn of the gatherer in which the process is due, and with `routine` due for everything. */
void joined_visit(struct joined *joined, bool routine);
void joined_flush(struct joined *joined, uint32_t kinds);

/* A child that sleeps until the caller ends, with the same code at the same addresses. */
pid_t joined_start_sleeper(void);
