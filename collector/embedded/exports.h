/* pprofd_write_profile. The service and the modules' files are in the profiler's descriptor table,
 * and the caller's descriptor is in the host's. So the web thread makes the profile, in memory, and
 * the caller writes it. */
#pragma once

#include "collector/channel/export_call.h"
#include "collector/store/service.h"

struct agent;

/* One call. Its caller and the web thread share it, without the agent's lock. */
struct export_slot {
    _Atomic uint32_t state;
    _Atomic uint32_t finishes; /* counts the calls that have been finished here */
    struct profile_query query;
    struct profile_request *_Atomic request;
    struct buffer bytes;
    int error;
};

struct exports {
    struct agent *agent;
    struct export_slot slots[EXPORTS_MAX];
};

/* On a host's thread. */
int exports_write(struct exports *exports, int fd, const char *name, unsigned milliseconds);
/* On the collector: whether the web thread has something to do. */
bool exports_are_due(struct exports *exports);
/* On the web thread, without the agent's lock. */
void exports_serve(struct exports *exports, const struct web_module *module);
/* Once the web thread has gone. */
void exports_reset(struct exports *exports, bool forked);
