/* Runs in signal handlers: nothing here calls the C library. */
#include "collector/capture/tracer_list.h"

enum pprofd_trace_result tracer_list_trace_python(void *context, struct pprofd_trace *trace)
{
    struct tracer_list *const list = context;
    struct channel *const channel = list->python.channel;
    const uint32_t load = atomic_load_explicit(&channel->python_load, memory_order_acquire);
    if (load == 0)
        return PPROFD_TRACE_EMPTY;
    struct cpython python;
    cpython_from_load(&python, &channel->python_loads[load - 1], channel, &list->python.hints);
    return cpython_trace(&python, trace);
}

const struct pprofd_tracer *tracer_list_host(const struct tracer_list *list, size_t number)
{
    return number < HOST_TRACERS_MAX
               ? atomic_load_explicit(&list->host[number], memory_order_acquire)
               : NULL;
}

const struct pprofd_tracer *tracer_list_get(const struct tracer_list *list, size_t number)
{
    if (number != CPYTHON_TRACER)
        return tracer_list_host(list, number);
    return list->python.channel->python_load ? &list->python.tracer : NULL;
}
