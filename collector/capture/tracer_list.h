/* The tracers that run with each capture: the program's own, and ours for CPython. */
#pragma once

#include "collector/capture/registry.h"

/* It only grows. A number is claimed by `count` and then filled, with release. */
struct tracer_list {
    _Atomic uint32_t count;
    const struct pprofd_tracer *_Atomic host[HOST_TRACERS_MAX];
};

extern struct tracer_list tracer_list;

/* At most HOST_TRACERS_MAX times, from any thread. The tracer lasts as long as the process. */
void tracer_list_add(const struct pprofd_tracer *prepared);
/* An interpreter that the program was linked with is found at once, in time for the first sample.
 * The gatherer finds any other. */
void tracer_list_find_python(void);
/* Tells a channel of them all. */
void tracer_list_publish(struct channel *channel);

/* The rest is safe in a signal handler. Both return null for a number that has no tracer. */
const struct pprofd_tracer *tracer_list_get(size_t number);
const struct pprofd_tracer *tracer_list_host(size_t number);

static inline bool tracer_list_has_any(void)
{
    return atomic_load_explicit(&tracer_list.count, memory_order_relaxed) > 0 ||
           atomic_load_explicit(&registry.channel->python_load, memory_order_relaxed) != 0;
}
