/* The tracers that run with each capture: the program's own, and our runtimes' host parts. */
#pragma once

#include "collector/channel/channel.h"
#include "collector/runtime/built_ins.h"

struct built_in_tracer {
    struct pprofd_tracer tracer; /* whose context is this */
    struct channel *channel;     /* which says how to read the runtime */
    enum built_in number;
};

struct tracer_list {
    /* These only grow. A number is claimed by `count` and then filled, with release. */
    _Atomic uint32_t count;
    const struct pprofd_tracer *_Atomic host[HOST_TRACERS_MAX];
    struct built_in_tracer built_ins[BUILT_IN_COUNT];
    /* The runtimes that the program was linked with, and those of them that can be read. */
    uint32_t linked;
    uint32_t readable;
    uint64_t symbols[BUILT_IN_COUNT][RUNTIME_SYMBOLS_MAX];
    struct runtime_load loads[BUILT_IN_COUNT];
};

/* At most HOST_TRACERS_MAX times, from any thread. The tracer lasts as long as the process.
 * `channel` may be null. */
void tracer_list_add(struct tracer_list *list, struct channel *channel,
                     const struct pprofd_tracer *prepared);
void tracer_list_find_linked(struct tracer_list *list);
/* Tells a channel of them all, before any sample goes to it. */
void tracer_list_publish(struct tracer_list *list, struct channel *channel);

/* The rest is safe in a signal handler. Both return null for a number that has no tracer. */
const struct pprofd_tracer *tracer_list_get(const struct tracer_list *list, size_t number);
const struct pprofd_tracer *tracer_list_host(const struct tracer_list *list, size_t number);

/* Whether any of the tracers that have a bit in `numbers` has a `trace`. */
bool tracer_list_any_traces(const struct tracer_list *list, uint32_t numbers);

/* The `trace` of every struct built_in_tracer. */
enum pprofd_trace_result tracer_list_trace_built_in(void *context, struct pprofd_trace *trace);

/* As the `list_stacks` of the first host part that knows the thread. */
size_t tracer_list_stacks(const struct channel *channel, const struct sampled_thread *thread,
                          struct pprofd_range stacks[RUNTIME_STACKS_MAX]);

/* A bit for each tracer that may be switched on. */
static inline uint32_t tracer_list_numbers(const struct tracer_list *list,
                                           const struct channel *channel)
{
    return ((1U << atomic_load_explicit(&list->count, memory_order_relaxed)) - 1) |
           atomic_load_explicit(&channel->traced_runtimes, memory_order_acquire)
               << HOST_TRACERS_MAX;
}
