/* pprofd_write_profile. The service and the modules' files are in the profiler's descriptor table,
 * and the caller's descriptor is in the host's. So the web thread makes the profile, in memory, and
 * the caller writes it. */
#pragma once

#include "collector/store/service.h"

/* On a host's thread. */
int exports_write(int fd, const char *name, unsigned milliseconds);
/* On the collector: whether the web thread has something to do. */
bool exports_are_due(void);
/* On the web thread, without the agent's lock. */
void exports_serve(const struct web_module *module);
/* Once the web thread has gone. */
void exports_reset(bool forked);
