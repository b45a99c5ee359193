/* Runs in signal handlers: nothing here calls the C library. */
#include "collector/capture/tracer_list.h"

enum pprofd_trace_result tracer_list_trace_built_in(void *context, struct pprofd_trace *trace)
{
    const struct built_in_tracer *const built_in = context;
    const struct channel_runtime *const runtime = &built_in->channel->runtimes[built_in->number];
    const uint32_t load = atomic_load_explicit(&runtime->load, memory_order_acquire);
    return host_parts[built_in->number]->trace(&runtime->loads[load], built_in->channel->notes,
                                               trace);
}

const struct pprofd_tracer *tracer_list_host(const struct tracer_list *list, size_t number)
{
    return number < HOST_TRACERS_MAX
               ? atomic_load_explicit(&list->host[number], memory_order_acquire)
               : NULL;
}

const struct pprofd_tracer *tracer_list_get(const struct tracer_list *list, size_t number)
{
    if (number < HOST_TRACERS_MAX)
        return tracer_list_host(list, number);
    const size_t built_in = number - HOST_TRACERS_MAX;
    return built_in < BUILT_IN_COUNT && host_parts[built_in] ? &list->built_ins[built_in].tracer
                                                             : NULL;
}
