/* The agent of a process whose gatherer is in `pprofd run --supervise`. It starts no thread, keeps
 * no descriptor and loads no library, unless the program adds a tracer. */
#pragma once

#include "collector/capture/agent_module.h"

extern const struct agent_module supervised_agent;

/* Whether the environment names a supervisor. */
bool supervised_is_wanted(void);
