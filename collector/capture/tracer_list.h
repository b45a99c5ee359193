/* The tracers that run with each capture: the program's own, and ours for CPython. */
#pragma once

#include "collector/channel/channel.h"
#include "collector/runtime/cpython/cpython.h"

struct tracer_list {
    /* These only grow. A number is claimed by `count` and then filled, with release. */
    _Atomic uint32_t count;
    const struct pprofd_tracer *_Atomic host[HOST_TRACERS_MAX];
    struct {
        struct pprofd_tracer tracer;
        struct channel *channel; /* which says how to read the interpreter */
        struct cpython_hints hints;
        /* An interpreter that the program was linked with. */
        uint64_t symbols[PYTHON_SYMBOLS];
        bool readable;
        struct python_load load;
    } python;
};

/* At most HOST_TRACERS_MAX times, from any thread. The tracer lasts as long as the process.
 * `channel` may be null. */
void tracer_list_add(struct tracer_list *list, struct channel *channel,
                     const struct pprofd_tracer *prepared);
/* An interpreter that the program was linked with is found at once, in time for the first sample.
 * The gatherer finds any other. */
void tracer_list_find_python(struct tracer_list *list);
/* Tells a channel of them all, before any sample goes to it. */
void tracer_list_publish(struct tracer_list *list, struct channel *channel);

/* The rest is safe in a signal handler. Both return null for a number that has no tracer. */
const struct pprofd_tracer *tracer_list_get(const struct tracer_list *list, size_t number);
const struct pprofd_tracer *tracer_list_host(const struct tracer_list *list, size_t number);

/* Our tracer's `trace`. Its context is the list. */
enum pprofd_trace_result tracer_list_trace_python(void *context, struct pprofd_trace *trace);

static inline bool tracer_list_has_any(const struct tracer_list *list)
{
    return atomic_load_explicit(&list->count, memory_order_relaxed) > 0 ||
           atomic_load_explicit(&list->python.channel->python_load, memory_order_relaxed) != 0;
}
