/* Between the parts of the Ruby tracer. It never calls Ruby, takes its locks or follows its
 * pointers directly: the collector may free, move or protect any object at any moment. */
#pragma once

#include "collector/base/proc.h"
#include "collector/runtime/batch.h"
#include "collector/runtime/notes.h"
#include "collector/runtime/ruby/layouts.h"

enum { RUBY_THREAD_HINTS = 1 << 12, RUBY_UNSUPPORTED_MAX = 64 };

enum ruby_symbol {
    RUBY_API_VERSION,
    RUBY_ISEQ_CLASS,
    RUBY_FUNCTION, /* any, to tell its code; is needed only without a channel */
    RUBY_SYMBOLS
};

/* Its struct runtime_load. A thread's context is found in its thread-local storage if that is
 * known, and else in the lists of the VM. */
struct __attribute__((may_alias)) ruby_load {
    uint32_t layout; /* an index */
    uint32_t locals_size;
    uint64_t locals_distance; /* of Ruby's thread-local block, below the thread's handle */
    uint64_t vm;
    uint64_t threads_offset; /* of a ractor's list of threads, from its own link */
};

/* What traces have learned of a process. It starts zeroed. Each word is checked before it is
 * believed, so threads may race for them with relaxed order. */
struct ruby_hints {
    _Atomic uint64_t context_distance; /* of ruby_current_ec, below a thread's handle */
    _Atomic uint64_t loop_resume;      /* where rb_vm_exec's tags resume */
    _Atomic uint64_t threads[RUBY_THREAD_HINTS];
};

struct ruby {
    const struct ruby_layout *layout;
    const struct ruby_load *load;
    struct ruby_hints *hints;
    struct note_slot *notes; /* null if the process has no channel */
};

/* If its frames cannot be read, returns false and says what it is, such as "Ruby 3.0". */
bool ruby_identify(struct process_memory memory, uint64_t api_version, struct ruby_load *load,
                   char unsupported[RUBY_UNSUPPORTED_MAX]);

/* Of the trace, only `read` and `read_many` may be set. */
struct ruby_reader {
    const struct ruby_layout *layout;
    struct pprofd_trace *trace;
};

/* What is running on a thread: one of its fibers. */
struct ruby_context {
    uint64_t address;
    uint64_t frame; /* the innermost; its callers follow it */
    uint64_t frames_limit;
    uint64_t tag;
    uint64_t thread;
    uint64_t stack_start; /* of its native stack */
    uint64_t stack_limit;
};

/* PPROFD_TRACE_FAILURE if the thread has a context, but is not on its stack. */
enum pprofd_trace_result ruby_find_context(const struct ruby *ruby, struct ruby_reader reader,
                                           struct ruby_context *context);

/* The `stack_address` of each frame with which C entered the interpreter, until it is placed. */
#define RUBY_ENTRY ((const void *)1)

/* Gives the trace's entries their addresses. `is_whole` says that its frames reach the root. */
void ruby_place_frames(const struct ruby *ruby, struct pprofd_trace *trace,
                       const struct ruby_context *context, bool is_whole);

/* As a pprofd_tracer's. */
enum pprofd_trace_result ruby_trace(const struct ruby *ruby, struct pprofd_trace *trace);
