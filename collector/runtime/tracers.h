/* Running the runtimes' tracers over one thread. It is safe in a signal handler. */
#pragma once

#include "collector/runtime/read_ahead.h"
#include "collector/unwind/walker.h"

enum { TRACE_LINES = 32, TRACE_LINE_BYTES = 2048, TRACE_SCRATCH_BYTES = 32 << 10 };

/* How the tracers are to read the thread. */
struct trace_target {
    pid_t tid;
    uintptr_t handle;
    bool is_caller;
    uint64_t place;   /* a hash of an interrupted thread's registers, or 0 */
    uint32_t numbers; /* a bit for each tracer to run */
    struct stack_view *stack;
    const struct cursor *unfinished; /* where the handler's walk stopped short, or null */
    /* Returns how many bytes could be read. */
    size_t (*fetch)(void *context, uint64_t address, void *bytes, size_t size);
    /* May be null. Reads many ranges at once; if it cannot, they are fetched one by one. */
    bool (*fetch_many)(void *context, const struct pprofd_range *ranges, size_t count, void *bytes,
                       size_t size);
    bool ranges_are_costly; /* to `fetch_many` */
    /* The tracer with a number below TRACERS_MAX, or null. */
    const struct pprofd_tracer *(*tracer)(void *context, size_t number);
    void *context;
};

/* Working memory, since a handler may have little stack. */
struct trace_space {
    struct pprofd_trace request;
    const struct trace_target *target;
    uint64_t serial; /* goes up for each stack */
    struct pprofd_registers registers;
    bool interrupted;
    /* Each fetch is a system call, and a runtime's frames lie close together. */
    uint32_t reads;
    uint32_t line_used[TRACE_LINES]; /* by which read, last; 0 for an empty line */
    uint64_t line_address[TRACE_LINES];
    uint64_t place; /* of the last trace, which stands for others there until `kept_until_ns` */
    int64_t kept_until_ns;
    struct traces traces;
    uint8_t lines[TRACE_LINES][TRACE_LINE_BYTES];
    _Alignas(max_align_t) uint8_t scratch[TRACE_SCRATCH_BYTES];
    uint64_t ahead_serial; /* of the stack for which `ahead` was fetched */
    struct read_ahead ahead;
};

/* Sets the registers that the next calls are given. Without `has_all`, those are only the ones that
 * the walker follows. */
void tracers_set_registers(struct trace_space *space, const struct cursor *cursor, bool has_all);

/* Fills in `space->traces`. With a `place` it reads the fine clock, which may be a system call. */
void tracers_run(struct trace_space *space, const struct trace_target *target);

/* For a host part whose notes serve the gatherer's steps: the frame at which those will begin, or
 * null if the handler has finished the walk. */
static inline const struct cursor *tracers_unfinished_walk(const struct pprofd_trace *request)
{
    return ((const struct trace_space *)request)->target->unfinished;
}

/* For a host part's `trace`, to call first if it follows pointers: the request's reads are then
 * served from one fetch where they can be; see read_ahead.h. */
void tracers_read_ahead(struct pprofd_trace *request);
/* Those bytes if that fetch had them, or else null. `request` is any that a tracer was given. */
const void *tracers_find_ahead(struct pprofd_trace *request, uint64_t address, size_t size);

/* For calling a tracer in another way. The first forgets what was read for the last stack. The
 * second makes `space->request` anew, with room for so many frames. */
void tracers_begin(struct trace_space *space, const struct trace_target *target);
struct pprofd_trace *tracers_request(struct trace_space *space, struct pprofd_frame *frames,
                                     size_t capacity);
/* What a tracer's function returned, unless that or its count makes no sense. Corrects the count.
 */
enum pprofd_trace_result tracers_check(struct trace_space *space, unsigned result, size_t capacity);
