/* Starting and stopping the profiler, on the host's threads. See struct agent_module. */
#pragma once

#include "collector/capture/agent_module.h"

int lifecycle_start(const struct settings *settings, const struct agent_host *host,
                    struct thread **self, struct reason *why);
bool lifecycle_depart(enum departure departure);

bool lifecycle_before_fork(bool confined);
void lifecycle_after_fork_in_parent(void);
void lifecycle_after_fork_in_child(struct thread **self);
int lifecycle_start_in_child(void);

bool lifecycle_step_aside(void);
int lifecycle_step_back(void);
