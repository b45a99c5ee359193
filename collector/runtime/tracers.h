/* Running the runtimes' tracers over one thread. It is safe in a signal handler. */
#pragma once

#include "collector/base/frame.h"
#include "collector/pprofd.h"

#include <stdatomic.h>

enum {
    TRACERS_MAX = 8,
    TRACED_FRAMES_MAX = STACK_FRAMES_MAX,
    TRACE_LINES = 6,
    TRACE_LINE_BYTES = 2048,
    TRACE_NOT_RUN = PPROFD_TRACE_FAILURE + 1,
};

/* It only grows. A slot is claimed by `count` and then filled, with release. */
struct tracers {
    _Atomic uint32_t count;
    const struct pprofd_tracer *_Atomic list[TRACERS_MAX];
};

extern struct tracers tracers;

/* What each tracer gave, by its slot. Their frames follow one another. */
struct traces {
    uint64_t total;
    uint16_t counts[TRACERS_MAX];
    uint8_t results[TRACERS_MAX]; /* enum pprofd_trace_result, or TRACE_NOT_RUN */
    struct pprofd_frame frames[TRACED_FRAMES_MAX];
};

/* How the tracers are to read the thread. */
struct trace_target {
    pid_t tid;
    uintptr_t handle;
    bool is_caller;
    uint64_t place;        /* a hash of an interrupted thread's registers, or 0 */
    uint64_t direct_start; /* memory that is known to be there */
    uint64_t direct_limit;
    /* For all other memory. Returns how many bytes could be read. */
    size_t (*fetch)(const void *context, uint64_t address, void *bytes, size_t size);
    const void *context;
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

void tracers_add(const struct pprofd_tracer *prepared);

static inline bool tracers_exist(void)
{
    return atomic_load_explicit(&tracers.count, memory_order_relaxed) > 0;
}

static inline const struct pprofd_tracer *tracers_get(size_t slot)
{
    return atomic_load_explicit(&tracers.list[slot], memory_order_acquire);
}

/* Fills in `space->traces`. With a `place` it reads the fine clock, which may be a system call. */
void tracers_run(struct trace_space *space, const struct trace_target *target);

/* The words that are in use, which are all that need be kept. */
static inline uint32_t traces_words(const struct traces *traces)
{
    return (uint32_t)((offsetof(struct traces, frames) + traces->total * sizeof traces->frames[0]) /
                      sizeof(uint64_t));
}
