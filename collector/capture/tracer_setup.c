/* Adding to the list of tracers, and telling the gatherer of it; see tracer_list.h. */
#include "collector/capture/tracer_list.h"

#include <string.h>

static void publish_one(struct channel *channel, size_t number, const struct pprofd_tracer *tracer)
{
    struct channel_tracer *const shown = &channel->tracers[number];
    if (!tracer || shown->present)
        return;
    shown->flags = (uint32_t)tracer->flags | (tracer->step ? TRACER_STEPS : 0);
    memcpy(shown->name, tracer->name, strnlen(tracer->name, sizeof shown->name - 1));
    atomic_store_explicit(&shown->present, true, memory_order_release);
}

void tracer_list_add(struct tracer_list *list, struct channel *channel,
                     const struct pprofd_tracer *prepared)
{
    const uint32_t number = atomic_fetch_add(&list->count, 1);
    /* The gatherer must know of it before any record has its frames. */
    if (channel)
        publish_one(channel, number, prepared);
    atomic_store_explicit(&list->host[number], prepared, memory_order_release);
}

void tracer_list_find_linked(struct tracer_list *list)
{
    for (size_t i = 0; i < BUILT_IN_COUNT; i++) {
        if (!host_parts[i] || !host_parts[i]->find_linked || list->readable & 1U << i)
            continue;
        list->readable |= (uint32_t)host_parts[i]->find_linked(list->symbols[i], &list->loads[i])
                          << i;
        list->linked |= (uint32_t)(list->symbols[i][0] != 0) << i;
    }
}

void tracer_list_publish(struct tracer_list *list, struct channel *channel)
{
    for (size_t number = 0; number < HOST_TRACERS_MAX; number++)
        publish_one(channel, number, tracer_list_host(list, number));
    for (size_t i = 0; i < BUILT_IN_COUNT; i++) {
        list->built_ins[i] = (struct built_in_tracer){
            {.context = &list->built_ins[i], .trace = tracer_list_trace_built_in},
            channel,
            (enum built_in)i};
        for (size_t j = 0; list->linked & 1U << i && j < RUNTIME_SYMBOLS_MAX; j++)
            channel->runtimes[i].linked[j] = list->symbols[i][j];
        if (list->readable & ~channel->traced_runtimes & 1U << i)
            channel_publish_runtime(channel, i, &list->loads[i], 0);
    }
    channel->linked_runtimes = list->linked;
}
