/* Beginning and ending the capture, for either agent. One thread at a time calls these. */
#pragma once

#include "collector/capture/capture_calls.h"

struct agent_module;

/* Before an agent starts. `signal_lost` says that the signal is not ours after all. */
int profiling_prepare(struct registry *registry, const struct agent_module *agent, int signal,
                      bool signal_lost, void (*guard_signal_overflow)(void));

/* Gives the caller a slot, and a timer unless the period is 0. `channel` is zeroed, or is the one
 * that was last used. With `from_birth`, the caller's time so far is the profiler's to account
 * for. */
void profiling_begin(struct registry *registry, struct channel *channel, int64_t period_ns,
                     bool from_birth, struct thread **self);
/* Deletes every timer. Threads keep their slots. */
void profiling_end(struct registry *registry);

void profiling_before_fork(struct registry *registry, const struct thread *self);
/* In the child. `channel` is zeroed, or is its private copy of the parent's. */
void profiling_after_fork(struct registry *registry, struct channel *channel, int64_t period_ns,
                          struct thread **self);

/* The host needs the signal for itself, from now on. */
void profiling_lose_signal(struct registry *registry);

extern const struct capture_calls capture_calls;
