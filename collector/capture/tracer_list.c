/* Runs in signal handlers: nothing here calls the C library. */
#include "collector/capture/tracer_list.h"

#include "collector/runtime/cpython/cpython.h"

struct tracer_list tracer_list;

static enum pprofd_trace_result trace_python(void *hints, struct pprofd_trace *trace)
{
    struct channel *const channel = registry.channel;
    const uint32_t load = atomic_load_explicit(&channel->python_load, memory_order_acquire);
    if (load == 0)
        return PPROFD_TRACE_EMPTY;
    struct cpython python;
    cpython_from_load(&python, &channel->python_loads[load - 1], channel, hints);
    return cpython_trace(&python, trace);
}

const struct pprofd_tracer *tracer_list_host(size_t number)
{
    return number < HOST_TRACERS_MAX
               ? atomic_load_explicit(&tracer_list.host[number], memory_order_acquire)
               : NULL;
}

const struct pprofd_tracer *tracer_list_get(size_t number)
{
    static struct cpython_hints hints;
    static const struct pprofd_tracer python = {.context = &hints, .trace = trace_python};
    if (number != CPYTHON_TRACER)
        return tracer_list_host(number);
    return registry.channel->python_load ? &python : NULL;
}
