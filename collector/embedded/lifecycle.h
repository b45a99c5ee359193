/* What the host's threads do: starting, stopping, forking and confining the profiler. See struct
 * agent_module. */
#pragma once

#include "collector/capture/agent_module.h"

struct agent;

int lifecycle_start(struct agent *agent, const struct settings *settings,
                    const struct agent_host *host, struct thread **self, struct reason *why);
bool lifecycle_depart(struct agent *agent, enum departure departure);

void lifecycle_exec_failed(struct agent *agent);
bool lifecycle_before_fork(struct agent *agent, bool confined);
void lifecycle_after_fork_in_parent(struct agent *agent);
void lifecycle_after_fork_in_child(struct agent *agent, struct thread **self);
int lifecycle_start_in_child(struct agent *agent);

bool lifecycle_park(struct agent *agent);
int lifecycle_unpark(struct agent *agent);

bool lifecycle_call(struct agent *agent, uint32_t calls, int64_t timeout_ns);
void lifecycle_own_thread_signalled(struct agent *agent, bool by_host);
void lifecycle_open_files(struct agent *agent);
void lifecycle_before_chroot(struct agent *agent);
bool lifecycle_capabilities_differ(struct agent *agent);
