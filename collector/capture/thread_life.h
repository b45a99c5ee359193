/* What a host's thread does for the profiler as it starts and ends. */
#pragma once

#include "collector/capture/registry.h"

/* For a thread that is about to be started. Null if it must go without a slot. */
struct thread *thread_prepare(struct registry *registry, const struct thread_start *start);
/* For that thread. Its root is at most a few frames above `frame`. */
struct thread_start thread_begin(struct thread *thread, const void *frame);
/* For a thread that was running before the profiler was, or that has just forked. `thread` is its
 * slot, if it has one. With `from_birth`, its time so far is the profiler's to account for. */
struct thread *thread_enrol(struct registry *registry, struct thread *thread, bool from_birth);
/* Queues the time that no sample has covered. `thread` may be null. The thread goes on being
 * sampled. */
void thread_settle(struct thread *thread, bool before_exec);
void thread_end(struct thread *thread);

void thread_renamed(const struct registry *registry, pthread_t handle, const char *name);
/* A thread, which may have no slot, is about to install a seccomp filter; or, with false, that has
 * failed. */
void thread_confined(struct registry *registry, struct thread *thread, bool confined);

/* Measures where the C library puts things, on a thread that it has made. May call malloc once. */
void thread_learn_layout(struct registry *registry, pthread_t other);
