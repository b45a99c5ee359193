/* Which span of a distributed trace a thread is in: finding OpenTelemetry's thread context in a
 * process for its signal handlers, and reading a sleeping thread's span. */
#pragma once

#include "collector/channel/thread_context.h"
#include "collector/unwind/modules.h"
#include "collector/unwind/tls_reference.h"

struct target;
struct target_thread;

/* What is remembered of files, for all processes. It starts zeroed. */
struct context_searches {
    struct context_search {
        uint64_t serial;
        bool defines;
        bool has_read_references;
        struct tls_reference reference;
    } modules[MODULES_MAX];
};

/* One target's. It starts zeroed. */
struct spans {
    uint64_t searched;              /* a hash of the address space as it was then */
    struct tls_reference reference; /* with its address in the process */
    union tls_place place;
};

/* Cheap unless code has come or gone. */
void spans_find_context(struct target *target);
/* The caller checks afterwards that the thread has not run. */
struct trace_span spans_read_sleeper(struct target *target, const struct target_thread *thread);
