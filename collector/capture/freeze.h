/* Holding a thread still in the profiler's signal handler. All of it is safe in a signal handler:
 * it takes no lock and allocates nothing. See pprofd_freeze for the errors. */
#pragma once

#include "collector/capture/registry.h"
#include "collector/unwind/arch.h"

/* Sets `*frozen` to the thread's slot. */
int freeze_thread(struct registry *registry, pid_t tid, struct registers *registers,
                  struct thread **frozen);
int freeze_thaw(struct registry *registry, pid_t tid);
/* The thread's own part. */
void freeze_answer(struct thread *thread, const ucontext_t *context);

/* Freezing is allowed only while the signal is ours. Forbidding it waits for those under way. */
void freeze_allow(struct registry *registry);
void freeze_forbid(struct registry *registry);
void freeze_after_fork(struct registry *registry);
