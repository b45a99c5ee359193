/* pprofd: /debug/pprof over HTTP, for any native Linux program. See pprofd_start(3).
 *
 * Functions that can fail return 0 or a negative errno, and leave errno alone. */
#ifndef PPROFD_H
#define PPROFD_H

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Zero it and set `size`; later releases add members at the end. A member that is null or 0 leaves
 * its setting to the environment or the default. The strings are copied. */
struct pprofd_options {
    size_t size;            /* sizeof(struct pprofd_options) */
    const char *listen;     /* as --listen: "127.0.0.1:6060", "unix:/run/app/pprof" */
    const char *name;       /* as --name */
    const char *token_file; /* as --token-file */
    const char *history;    /* as --history: "15m", "0" */
    int hz;                 /* as --hz */
    int reserved;           /* must be 0 */
};

/* Starts profiling every thread of this process, and of the children that it forks, and returns
 * once the server is listening. `options` may be null. On failure it also writes one line to
 * standard error. -EALREADY if the profiler is running, -EINVAL for a bad setting, -EADDRINUSE for
 * a busy address. Any thread may call it, but not a signal handler. */
int pprofd_start(const struct pprofd_options *options);

/* Answers the open requests, closes the port, ends the profiler's threads and timers, and gives
 * back its signal. It can then be started again. Does nothing if it is not running. -EBUSY if its
 * threads did not end within seconds. Any thread may call it, but not a signal handler. */
int pprofd_stop(void);

/* Labels, such as a route or a tenant, go on the samples of the thread that carries them. These
 * three take no lock, allocate nothing, and work whether or not the profiler is running. See
 * pprofd_label_set(3). */

/* Stands for a thread's labels, on any thread, for the life of the process. 0 is no labels. */
typedef unsigned pprofd_labels;

/* Sets one of the calling thread's labels, or removes it if `value` is null or empty. -EINVAL for a
 * bad key. -E2BIG or -ENOSPC past a limit, in which case the samples say [overflow]. */
int pprofd_label_set(const char *key, const char *value);
pprofd_labels pprofd_labels_save(void);
/* Replaces all the calling thread's labels. -EINVAL for a number that was never saved. */
int pprofd_labels_restore(pprofd_labels labels);

/* Says which span of which distributed trace the calling thread is in from now on, by the 16 and
 * the 8 bytes of their W3C ids. Nulls or zeros say that it is in none; if only one is, so does
 * -EINVAL. It is as cheap and safe as setting a label, and ids need never repeat. See
 * pprofd_span_set(3). */
int pprofd_span_set(const uint8_t *trace_id, const uint8_t *span_id);

/* Set `size`; later releases add members at the end. */
struct pprofd_registers {
    size_t size; /* sizeof(struct pprofd_registers) */
    unsigned long pc;
    unsigned long sp;
    unsigned long fp;
    unsigned long general[32]; /* by DWARF number; 0 past the processor's last */
};

/* Stops another thread of this process, named by its gettid(), for at most a second, and reads its
 * registers unless `registers` is null. The thread may hold any lock, malloc's included. If it was
 * asleep, its system call may fail with EINTR. -ESRCH if it has ended, -EDEADLK if it is the
 * caller, -EBUSY if it is frozen, -ETIMEDOUT if it does not answer. This and the next two may be
 * called in a signal handler. See pprofd_freeze(3). */
int pprofd_freeze(int thread_id, struct pprofd_registers *registers);
/* Lets go a thread that the caller froze. -ETIMEDOUT if it had gone on by itself. */
int pprofd_thaw(int thread_id);
/* Freezes a thread just long enough to copy its stack. Writes its program counter and then each
 * return address, and returns how many. The last is null if the stack goes on beyond them. */
int pprofd_backtrace(int thread_id, void **addresses, int capacity);

/* Writes a profile to a descriptor, as gzipped pprof. `name` is "profile" or "wall", which cover
 * the next `milliseconds`; or "threads", "threadcreate", "heap", "mutex" or "block", with 0.
 * "profile" with 0 is the whole history. -ENOTSUP in a process that does not hold the port. See
 * pprofd_write_profile(3). */
int pprofd_write_profile(int fd, const char *name, unsigned milliseconds);

/* For an allocator that libpprofd-heap.so cannot wrap: puts its blocks in the heap profile. Call
 * the first for every block once it is allocated, and the second before it can be reused. They take
 * no lock, allocate nothing, ignore null, and may be called whether or not the profiler is running.
 * See pprofd_heap_allocated(3). */
void pprofd_heap_allocated(const void *block, size_t size);
void pprofd_heap_freed(const void *block);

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

struct pprofd_range {
    uintptr_t start;
    size_t size;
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
    /* The same for many ranges, end to end, at about the cost of one. Returns how many it copied
     * before the first that is not there. */
    size_t (*read_many)(struct pprofd_trace *trace, const struct pprofd_range *ranges, size_t count,
                        void *bytes);
    /* Reads the thread's stack as it was at the sample. Returns 0 or -EFAULT. */
    int (*read_stack)(struct pprofd_trace *trace, uintptr_t address, uintptr_t *word);
    /* The thread's, or for `step` the frame's. One that is not known is 0. */
    struct pprofd_registers *registers;
    int interrupted; /* `pc` is an instruction that has yet to run, and not a return address */
    /* For `step`, with PPROFD_TRACER_NOTES: what `trace` wrote for this sample. */
    const struct pprofd_frame *notes;
    size_t note_count;
    /* Working memory for this call, since a signal handler may have little stack. */
    void *scratch;
    size_t scratch_size;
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
    /* One frame may stand for several functions. Set `inlined` to be asked for the one that this
     * was inlined into. `depth` is given: 0 for the innermost, and one more each time. */
    int inlined;
    int depth;
};

/* `trace` finds a thread's frames by `tid` or `thread`, and can do so from another thread. */
#define PPROFD_TRACER_ANY_THREAD 1U
/* What `trace` writes is not shown, but kept for `step`. */
#define PPROFD_TRACER_NOTES 2U

/* Zero it and set `size`; later releases add members at the end. */
struct pprofd_tracer {
    size_t size;      /* sizeof(struct pprofd_tracer) */
    const char *name; /* of the runtime */
    void *context;    /* passed to each function */
    /* Called once, before the others, when the profiler first runs. Returns 0, or a negative errno
     * to withdraw the tracer. May be null. */
    int (*prepare)(void *context);
    /* Called in a signal handler, on the sampled thread, at any instruction. May be null if
     * there is a `step`. */
    enum pprofd_trace_result (*trace)(void *context, struct pprofd_trace *trace);
    /* Called later, on the profiler's thread. Returns 0, or a negative errno if it cannot tell. */
    int (*describe)(void *context, const struct pprofd_frame *frame,
                    struct pprofd_frame_info *info);
    uint64_t flags;
    /* For code that the profiler cannot walk by itself; both or neither. They are called on the
     * profiler's thread. The first lists where that code is now, and returns how many ranges. The
     * second is given a frame there: it writes what that stands for, and makes `registers` the
     * caller's, with a `pc` of 0 at the root. PPROFD_TRACE_EMPTY leaves it to the profiler. */
    size_t (*claim)(void *context, struct pprofd_range *ranges, size_t capacity);
    enum pprofd_trace_result (*step)(void *context, struct pprofd_trace *trace);
};

/* Adds a tracer for the rest of the process's life. The structure and its name are copied. It may
 * be called before pprofd_start, by any thread, but not by a signal handler. -ENOSPC after seven
 * tracers. See pprofd_add_tracer(3). */
int pprofd_add_tracer(const struct pprofd_tracer *tracer);

#ifdef __cplusplus
}
#endif

#endif
