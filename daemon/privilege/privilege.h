/* A profiled process's files and memory are hostile input, and both unwinding and naming parse
 * them. So a gatherer that has root's powers leaves them with a small child process, the broker,
 * which parses nothing and carries out the calls of collector/base/access.h. The gatherer itself
 * becomes a user that owns nothing, with no capabilities and no way to gain any. */
#pragma once

#include "collector/base/common.h"

/* Something that needs those powers later, and takes nothing from the gatherer. */
typedef int privileged_step(void *context, struct reason *why);

struct privilege_config {
    pid_t pid; /* the process that is profiled, or one of its threads */
    bool with_descendants;
    /* The broker has a copy of what `context` points to, and closes all but `kept_fds`. */
    privileged_step *const *steps;
    size_t step_count;
    void *context;
    const int *kept_fds;
    size_t kept_fd_count;
};

/* Also bounds those calls. Starts no broker if there is nothing to give up. Call it once, before
 * starting any thread. What the configuration points to outlives the broker. */
int privilege_drop(const struct privilege_config *config, struct reason *why);
/* Has the broker carry out a step, or does so itself if there is none. */
int privilege_run_step(size_t index, struct reason *why);
/* Ends the broker and waits for it. */
void privilege_close(void);
