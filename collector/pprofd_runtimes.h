/* Part of pprofd.h. */

/* Names generated code, from now on. The name is copied, and a null one says that the code is gone.
 * It may be called before pprofd_start, by any thread, but not by a signal handler. -ENOBUFS while
 * too many names wait for the profiler to take them. See pprofd_name_code(3). */
int pprofd_name_code(const void *start, size_t size, const char *name);

/* One of a runtime's own frames. */
struct pprofd_frame {
    /* Any two numbers, such as a function and a place in it. What a pair is described as is
     * remembered, so it must not come to mean something else. */
    uint64_t id;
    uint64_t detail;
    /* The address of a local variable of the native function that runs this frame, which places it
     * just below that function. Null places it with the next frame. */
    const void *stack_address;
};

/* A request for one thread's frames. Later releases add members at the end. */
struct pprofd_trace {
    size_t size;
    struct pprofd_frame *frames; /* for the tracer to fill, innermost first */
    size_t capacity;
    size_t count; /* for the tracer to set; 0 at first */
    pid_t tid;
    uintptr_t thread; /* its pthread_t, or 0 if that is not known */
    /* Copies memory that may not be there. Returns 0, or -EFAULT instead of faulting. */
    int (*read)(struct pprofd_trace *trace, uintptr_t address, void *bytes, size_t size);
};

enum pprofd_trace_result {
    PPROFD_TRACE_SUCCESS,
    PPROFD_TRACE_EMPTY,    /* the thread is not running the runtime's code */
    PPROFD_TRACE_OVERFLOW, /* there are more frames than fit */
    PPROFD_TRACE_FAILURE   /* frames are missing; those that were written still count */
};

/* What a frame is, for the tracer to fill in. Later releases add members at the end. */
struct pprofd_frame_info {
    size_t size;
    char name[512];
    char file[512];
    int line;
};

/* `trace` finds a thread's frames by `tid` or `thread`, and can do so from another thread. */
#define PPROFD_TRACER_ANY_THREAD 1U

/* Zero it and set `size`; later releases add members at the end. */
struct pprofd_tracer {
    size_t size;      /* sizeof(struct pprofd_tracer) */
    const char *name; /* of the runtime */
    void *context;    /* passed to each function */
    /* Called once, before the others, when the profiler first runs. Returns 0, or a negative errno
     * to withdraw the tracer. May be null. */
    int (*prepare)(void *context);
    /* Called in a signal handler, on the sampled thread, at any instruction. */
    enum pprofd_trace_result (*trace)(void *context, struct pprofd_trace *trace);
    /* Called later, on the profiler's thread. Returns 0, or a negative errno if it cannot tell. */
    int (*describe)(void *context, const struct pprofd_frame *frame,
                    struct pprofd_frame_info *info);
    uint64_t flags;
};

/* Adds a tracer for the rest of the process's life. The structure and its name are copied. It may
 * be called before pprofd_start, by any thread, but not by a signal handler. -ENOSPC after seven
 * tracers. See pprofd_add_tracer(3). */
int pprofd_add_tracer(const struct pprofd_tracer *tracer);
