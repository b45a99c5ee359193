/* Each thread's CPU timer. thread_slot.h has the arithmetic. All but the first and the last two of
 * these are safe in a signal handler. */
#pragma once

#include "collector/capture/registry.h"

/* The period for threads that start from now on; 0 for none. Also begins a new budget. */
void timers_reset(struct registry *registry, int64_t period_ns);

/* A thread's CPU time, or -1 if it has ended. Keeps errno. */
int64_t thread_cpu_ns(pid_t tid);

/* The caller holds the slot's lock for these two. */

/* Counts periods from `origin_ns` on the thread's clock, and gives it a timer if it may be
 * signalled and the budget allows. The periods up to `now_ns` fall due without a signal. With no
 * period, deletes the timer; but a supervised thread keeps one that takes no samples, since nothing
 * else could tell it to begin again. */
void timer_start(struct thread *thread, int64_t origin_ns, int64_t now_ns, bool may_signal);
void timer_remove(struct thread *thread);

/* Linux drops a timer's pending signal at exec. gVisor, which is known by its limit of 0 queued
 * signals, leaves it to kill the new program. So there the calling thread gives up its timer, and
 * gets no signal until `executing` is cleared. Returns whether that was done. */
bool timer_before_exec(struct thread *thread);
void timers_stop_all(struct registry *registry);
