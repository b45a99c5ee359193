/* The gatherer's own process, as a target. */
#pragma once

#include "collector/capture/capture_calls.h"
#include "collector/gather/target.h"

/* It starts zeroed, and lasts as long as the process, as does its channel. */
struct local_target {
    struct target target;
    const struct capture_calls *capture;
    struct registry *registry;
    pid_t parent; /* that it was forked from, or 0 */
    /* While the heap is followed, a process shares a flag with those that it forks, so that they
     * know when it has executed another program or stopped its profiler. Either may be null. */
    _Atomic bool *_Atomic has_left;
    _Atomic bool *parent_has_left;
    int open_requests;
    /* The CPU time of the profiler's own threads. */
    pid_t own_tids[OWN_THREADS_MAX];
    int64_t own_ns[OWN_THREADS_MAX];
    int64_t own_total_ns;
};

/* Makes the channel, if it has none yet. */
int local_open(struct local_target *local, struct gatherer *gatherer,
               const struct capture_calls *capture, struct registry *registry, int64_t delay_ns);
/* The calling thread is the gatherer's from now on, and has opened its /proc. */
void local_take_over(struct local_target *local);
/* Forgets all but its runtimes' names. */
void local_stop(struct local_target *local);
/* For any thread, without the lock. */
void local_set_left(struct local_target *local, bool has_left);
void local_before_fork(struct local_target *local);
void local_after_fork(struct local_target *local);
