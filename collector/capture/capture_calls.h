/* What an embedded gatherer, which is in a module of its own, may call in the library. */
#pragma once

#include "collector/channel/channel.h"
#include "collector/channel/signal_value.h"

struct registry;
struct thread;

struct capture_calls {
    /* See profiling.h. */
    void (*begin)(struct registry *registry, struct channel *channel, int64_t period_ns,
                  bool from_birth, struct thread **self);
    void (*end)(struct registry *registry);
    void (*after_fork)(struct registry *registry, struct channel *channel, int64_t period_ns,
                       struct thread **self);
    /* See timers.h. */
    void (*stop_timers)(struct registry *registry);
    /* See errands.h. */
    void (*run_errand)(struct registry *registry, union errand errand);
    /* Asks the thread in a slot for its stack; see thread_signal.h. */
    int (*request_stack)(struct registry *registry, uint32_t slot, pid_t tid, enum urgency urgency);
    void (*end_request)(struct registry *registry, uint32_t slot, int *timer, bool withdrawn);
    /* One of the program's own tracers, or null. */
    const struct pprofd_tracer *(*tracer)(const struct registry *registry, size_t number);
    struct live_table *blocks;
};
