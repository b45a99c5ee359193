/* The one thread that a supervised process can get. A tracer's functions are the program's own
 * code, so the gatherer has this thread call them; see struct tracer_call. */
#pragma once

#include "collector/capture/agent_module.h"

/* Does nothing if it is running, or if the program has no tracer. Returns an errno. */
int tracer_thread_start(const struct agent_host *host, struct channel *channel);
/* Returns whether it has gone, within a second or two. */
bool tracer_thread_stop(void);
bool tracer_thread_is_running(void);
void tracer_thread_after_fork(void);
