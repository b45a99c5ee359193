/* The perf events that sample the target: one for each thread and CPU. The kernel gives copies to
 * the threads that those start, so only the threads that were there first need descriptors. */
#pragma once

#include "daemon/attach/rings.h"
#include "daemon/attach/roster.h"

struct events {
    struct buffer fds; /* int */
    size_t fds_max;
    size_t threads_left_out;
    bool user_only;     /* the kernel would not let us sample system time */
    bool with_children; /* before Linux 5.13, child processes inherit too */
};

/* A thread that starts meanwhile may get an event twice; see struct follower. */
int events_open(struct events *events, struct roster *roster, const struct rings *rings,
                int64_t period_ns, struct reason *why);
void events_close(struct events *events);
