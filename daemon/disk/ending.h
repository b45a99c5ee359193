/* Learning how a process ends, without being its parent. */
#pragma once

#include "collector/store/timeline.h"

#include <limits.h>

struct ending_watch {
    int pidfd;              /* readable once the process has ended; or -1 */
    int directory;          /* its folder in /proc, which never comes to mean another process */
    int64_t identity;       /* for disk_writer_new, or 0 if /proc does not show the process */
    char counter[PATH_MAX]; /* the file that counts the OOM killer's victims in its cgroup */
    /* That count when it was last read and the time before, since a victim may be slow to die. */
    int64_t oom_kills[2];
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
