/* Adding to the list of tracers, and telling the gatherer of it; see tracer_list.h. */
#include "collector/capture/tracer_list.h"

#include "collector/capture/agent_module.h"
#include "collector/runtime/cpython/cpython.h"

#include <string.h>

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
#pragma GCC visibility push(default)
extern const char Py_Version[] __attribute__((weak));
extern const char _PyRuntime[] __attribute__((weak));
extern const char PyCode_Type[] __attribute__((weak));
#pragma GCC visibility pop
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static struct {
    uint64_t symbols[PYTHON_SYMBOLS];
    bool readable;
    struct python_load load;
} linked;

static void publish_one(struct channel *channel, size_t number, const struct pprofd_tracer *tracer)
{
    struct channel_tracer *const shown = &channel->tracers[number];
    if (!tracer || shown->present)
        return;
    shown->flags = (uint32_t)tracer->flags;
    memcpy(shown->name, tracer->name, strnlen(tracer->name, sizeof shown->name - 1));
    atomic_store_explicit(&shown->present, true, memory_order_release);
}

void tracer_list_add(const struct pprofd_tracer *prepared)
{
    const uint32_t number = atomic_fetch_add(&tracer_list.count, 1);
    struct channel *const channel = registry_channel();
    /* The gatherer must know of it before any record has its frames. */
    if (channel)
        publish_one(channel, number, prepared);
    atomic_store_explicit(&tracer_list.host[number], prepared, memory_order_release);
    registry.agent->tracer_added();
}

void tracer_list_find_python(void)
{
    char unsupported[PYTHON_UNSUPPORTED_MAX];
    if (!Py_Version || linked.readable)
        return;
    linked.symbols[PYTHON_VERSION] = (uintptr_t)Py_Version;
    linked.symbols[PYTHON_RUNTIME] = (uintptr_t)_PyRuntime;
    linked.symbols[PYTHON_CODE_TYPE] = (uintptr_t)PyCode_Type;
    linked.readable = cpython_identify((struct process_memory){.tid = gettid()}, linked.symbols,
                                       &linked.load, unsupported);
}

void tracer_list_publish(struct channel *channel)
{
    for (size_t number = 0; number < HOST_TRACERS_MAX; number++)
        publish_one(channel, number, tracer_list_host(number));
    for (size_t i = 0; i < PYTHON_SYMBOLS; i++)
        channel->python_symbols[i] = linked.symbols[i];
    if (linked.readable && channel->python_load == 0)
        cpython_publish(channel, &linked.load, 0);
}
