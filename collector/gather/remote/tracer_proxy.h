/* Stand-ins for the tracers that a joined program has added. Their functions are the program's
 * code, so a thread of its own calls them for the gatherer; see struct tracer_call. */
#pragma once

#include "collector/channel/channel.h"

struct target;

struct tracer_proxy {
    struct pprofd_tracer tracer;
    struct target *target;
    uint32_t number;
    char name[TRACER_NAME_MAX];
};

/* The part of a stack that is in the channel's tracer_call. */
struct passed_stack {
    uint64_t serial; /* as in struct trace_space */
    uint64_t start;
    uint64_t size;
    bool is_cut;
};

/* One process's. It starts zeroed. */
struct tracer_proxies {
    struct tracer_proxy each[HOST_TRACERS_MAX];
    struct passed_stack passed;
};

/* A target's `tracer`. */
const struct pprofd_tracer *tracer_proxy_find(struct target *target, size_t number);
