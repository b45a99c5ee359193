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
    return built_in < BUILT_IN_COUNT && host_parts[built_in] && host_parts[built_in]->trace
               ? &list->built_ins[built_in].tracer
               : NULL;
}

bool tracer_list_any_traces(const struct tracer_list *list, uint32_t numbers)
{
    for (size_t number = 0; number < TRACERS_MAX; number++) {
        const struct pprofd_tracer *const tracer =
            numbers & 1U << number ? tracer_list_get(list, number) : NULL;
        if (tracer && tracer->trace)
            return true;
    }
    return false;
}

size_t tracer_list_stacks(const struct channel *channel, const struct sampled_thread *thread,
                          struct pprofd_range stacks[RUNTIME_STACKS_MAX])
{
    const uint32_t traced = atomic_load_explicit(&channel->traced_runtimes, memory_order_acquire);
    size_t count = 0;
    for (size_t i = 0; i < BUILT_IN_COUNT && count == 0; i++) {
        if (!(traced & 1U << i) || !host_parts[i] || !host_parts[i]->list_stacks)
            continue;
        const struct channel_runtime *const runtime = &channel->runtimes[i];
        const uint32_t load = atomic_load_explicit(&runtime->load, memory_order_acquire);
        count = host_parts[i]->list_stacks(&runtime->loads[load], thread, stacks);
    }
    return count;
}
