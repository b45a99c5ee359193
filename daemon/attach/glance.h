/* A look at one of the target's threads, which does not disturb it. */
#pragma once

#include "daemon/attach/roster.h"

struct glance {
    struct task_wait wait; /* STATE_RUNNING if it is awake */
    struct kept *stack;    /* of a sleeper; the caller's to free */
};

/* `times` were read just before. False if the thread has ended. */
bool glance_take(struct target *target, pid_t tid, const struct task_times *times,
                 struct glance *glance);
/* A stack that is only [unsampled]. */
struct kept *glance_unsampled(int state);

static inline bool task_times_equal(const struct task_times *a, const struct task_times *b)
{
    return a->cpu_ns == b->cpu_ns && a->turns == b->turns;
}
