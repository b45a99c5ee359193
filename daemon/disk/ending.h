/* Learning how a process ends, without being its parent. */
#pragma once

#include "collector/store/timeline.h"

#include <limits.h>

/* A count of the OOM killer's victims when it was last read and the time before, since a victim
 * may be slow to die. Each is -1 if it could not be read. */
struct oom_kills {
    int64_t last, earlier;
};

struct ending_watch {
    int pidfd;              /* readable once the process has ended; or -1 */
    int directory;          /* its folder in /proc, which never comes to mean another process */
    int64_t identity;       /* for disk_writer_new, or 0 if /proc does not show the process */
    char counter[PATH_MAX]; /* the file that counts the OOM killer's victims in its cgroup */
    struct oom_kills in_cgroup;
    struct oom_kills in_system; /* for a cgroup that has no count, or is removed with the process */
    int64_t counted_ns;
};

/* It cannot fail, but may then learn nothing. */
void ending_watch_open(struct ending_watch *watch, pid_t pid);
/* Call it about once a second while the process lives. */
void ending_watch_refresh(struct ending_watch *watch);
/* RUN_GOING_ON if it has not ended. Before Linux 6.15, how it did is known only until its parent
 * has waited for it, and only to those who could trace it. */
enum run_ending ending_watch_read(const struct ending_watch *watch, int *code);
void ending_watch_close(struct ending_watch *watch);
