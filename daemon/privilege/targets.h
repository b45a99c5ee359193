/* Which processes a broker acts on. It works this out from /proc, and not from what the gatherer
 * says.
 *
 * A process whose parent has ended is adopted, and /proc no longer tells whose it was. It counts as
 * a descendant if it started after the broker, is in the first process's cgroup, and has for its
 * parent PID 1 or an ancestor of the first process. */
#pragma once

#include "collector/base/buffer.h"

enum { TARGETS_KNOWN_MAX = 256, TARGETS_ANCESTORS_MAX = 64 };

struct targets {
    int proc;
    bool with_descendants;
    pid_t first;
    uint64_t first_start, own_start; /* in ticks since boot */
    struct buffer cgroup;
    pid_t ancestors[TARGETS_ANCESTORS_MAX];
    /* By id. A directory of /proc stays that of its process, when the id has gone to another. */
    struct {
        pid_t id;
        int directory;
    } known[TARGETS_KNOWN_MAX];
    size_t swept; /* the last of those that was checked for having ended */
    struct buffer text;
};

/* `id` may be that of any thread. If there is no such process, there are no targets. */
int targets_open(struct targets *targets, pid_t id, bool with_descendants);
/* 0 if a process or thread is one of them, -ESRCH if it is not there, and otherwise -EACCES. */
int targets_check(struct targets *targets, pid_t id);
