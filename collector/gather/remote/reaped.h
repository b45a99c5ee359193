/* The CPU time of children that came and went unseen, or whose last moments did.
 *
 * The kernel adds a child's time, and its own children's, to the parent that reaps it. So the sum
 * of those totals, over the processes that are still there, is the time of all that have been
 * reaped. What their profiles lack of that is shown under one frame. */
#pragma once

#include "collector/base/common.h"

struct remote;
struct remotes;

/* Zeroed, it is closed. */
struct reaped {
    bool open;
    int64_t accounted_ns; /* of the kernel's total, what is in profiles or was owed to none */
    int64_t window_ns;    /* since when `least_surplus_ns` has held */
    int64_t least_surplus_ns;
};

/* A process that is older than the profile has been found. */
void reaped_meet_elder(struct remotes *remotes, struct remote *remote);
/* A process has been reaped. */
void reaped_add(struct remotes *remotes, struct remote *remote);
/* For struct allowance_pool; `context` is the remotes. */
void reaped_recount(void *context);
/* False if it could not tell this time. */
bool reaped_check(struct remotes *remotes);

/* What the kernel has added to a process from its children; negative once it has gone. */
int64_t reaped_by(struct remotes *remotes, pid_t pid);
