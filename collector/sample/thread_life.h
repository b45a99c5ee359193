/* What a host's thread does for the profiler as it starts and ends. */
#pragma once

#include "collector/sample/threads.h"

/* For a new thread. Its root is at most a few frames above `frame`. */
void thread_begin(struct thread *thread, const void *frame);
/* For a thread that was running before the profiler was, or that has just forked. `thread` is its
 * slot, if it has one. With `from_birth`, its time so far is the profiler's to account for. */
struct thread *thread_enrol(struct thread *thread, bool from_birth);
/* Queues the time that no sample has covered. The thread goes on being sampled. */
void thread_settle(struct thread *thread, bool before_exec);
void thread_end(struct thread *thread);

/* Measures where the C library puts things, on a thread that it has made. May call malloc once. */
void thread_learn_layout(pthread_t other);
