/* Running the runtimes' tracers over one thread. It is safe in a signal handler. */
#pragma once

#include "collector/channel/record.h"

enum { TRACE_LINES = 6, TRACE_LINE_BYTES = 2048 };

/* How the tracers are to read the thread. */
struct trace_target {
    pid_t tid;
    uintptr_t handle;
    bool is_caller;
    uint64_t place; /* a hash of an interrupted thread's registers, or 0 */
    /* Returns how many bytes could be read. */
    size_t (*fetch)(void *context, uint64_t address, void *bytes, size_t size);
    /* The tracer with a number below TRACERS_MAX, or null. */
    const struct pprofd_tracer *(*tracer)(void *context, size_t number);
    void *context;
};

/* Working memory, since a handler may have little stack. */
struct trace_space {
    struct pprofd_trace request;
    const struct trace_target *target;
    /* Each fetch is a system call, and a runtime's frames lie close together. */
    uint32_t reads;
    uint32_t line_used[TRACE_LINES]; /* by which read, last; 0 for an empty line */
    uint64_t line_address[TRACE_LINES];
    uint64_t place; /* of the last trace, which stands for others there until `kept_until_ns` */
    int64_t kept_until_ns;
    struct traces traces;
    uint8_t lines[TRACE_LINES][TRACE_LINE_BYTES];
};

/* Fills in `space->traces`. With a `place` it reads the fine clock, which may be a system call. */
void tracers_run(struct trace_space *space, const struct trace_target *target);
