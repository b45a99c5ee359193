/* Adding to the list of tracers, and telling the gatherer of it; see tracer_list.h. */
#include "collector/capture/tracer_list.h"

#include <string.h>

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
#pragma GCC visibility push(default)
extern const char Py_Version[] __attribute__((weak));
extern const char _PyRuntime[] __attribute__((weak));
extern const char PyCode_Type[] __attribute__((weak));
#pragma GCC visibility pop
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static void publish_one(struct channel *channel, size_t number, const struct pprofd_tracer *tracer)
{
    struct channel_tracer *const shown = &channel->tracers[number];
    if (!tracer || shown->present)
        return;
    shown->flags = (uint32_t)tracer->flags;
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

void tracer_list_find_python(struct tracer_list *list)
{
    char unsupported[PYTHON_UNSUPPORTED_MAX];
    if (!Py_Version || list->python.readable)
        return;
    list->python.symbols[PYTHON_VERSION] = (uintptr_t)Py_Version;
    list->python.symbols[PYTHON_RUNTIME] = (uintptr_t)_PyRuntime;
    list->python.symbols[PYTHON_CODE_TYPE] = (uintptr_t)PyCode_Type;
    list->python.readable = cpython_identify((struct process_memory){.tid = gettid()},
                                             list->python.symbols, &list->python.load, unsupported);
}

void tracer_list_publish(struct tracer_list *list, struct channel *channel)
{
    list->python.channel = channel;
    list->python.tracer =
        (struct pprofd_tracer){.context = list, .trace = tracer_list_trace_python};
    for (size_t number = 0; number < HOST_TRACERS_MAX; number++)
        publish_one(channel, number, tracer_list_host(list, number));
    for (size_t i = 0; i < PYTHON_SYMBOLS; i++)
        channel->python_symbols[i] = list->python.symbols[i];
    if (list->python.readable && channel->python_load == 0)
        cpython_publish(channel, &list->python.load, 0);
}
