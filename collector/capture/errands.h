/* Doing what the gatherer needs done from inside the process. Safe in a signal handler. */
#pragma once

#include "collector/capture/registry.h"

/* One that would have to wait for a lock is dropped, and the gatherer asks again. */
void errand_run(struct registry *registry, union errand errand);
/* Runs those that are posted in the channel. */
void errands_run_posted(struct registry *registry);
void errands_after_fork(struct registry *registry);
