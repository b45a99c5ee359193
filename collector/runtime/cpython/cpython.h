/* Between the parts of the CPython tracer. It never calls Python, takes its locks or follows its
 * pointers directly: any of them may be stale, and the library may even have been unloaded.
 *
 * A frame's id is its code object's address. Its detail holds the instruction's index and a
 * fingerprint of the code object, which tells whether that is still there when names are read. */
#pragma once

#include "collector/base/proc.h"
#include "collector/runtime/batch.h"
#include "collector/runtime/cpython/layouts.h"
#include "collector/runtime/notes.h"

enum {
    PYTHON_INDEX_BITS = 24,
    PYTHON_HINTS = 1 << 13,
    PYTHON_UNSUPPORTED_MAX = 64,
    PYTHON_CODE_WORDS = PYTHON_CODE_BYTES / sizeof(uint64_t),
};

enum python_symbol {
    PYTHON_EVAL,
    PYTHON_VERSION,
    PYTHON_RUNTIME,
    PYTHON_CODE_TYPE,
    PYTHON_LOOP, /* is needed only without a channel */
    PYTHON_SYMBOLS
};

/* Its struct runtime_load. */
struct __attribute__((may_alias)) python_load {
    uint32_t layout; /* an index */
    uint32_t first_interpreter;
    uint32_t next_interpreter;
    uint32_t first_thread;
    uint32_t modules;
    uint64_t runtime;
    uint64_t code_type;
};

/* Where each thread's state was last found; see threads.c. It starts zeroed. */
struct cpython_hints {
    struct cpython_hint {
        _Atomic uint64_t state;
        /* Traces in a row that found no Python running, added to a hash of the thread and of how
         * many states had been made. */
        _Atomic uint64_t idle;
    } by_tid[PYTHON_HINTS];
};

struct cpython {
    const struct cpython_layout *layout;
    struct cpython_lists lists;
    uint32_t modules;
    uint64_t runtime; /* the addresses of _PyRuntime and PyCode_Type */
    uint64_t code_type;
    struct cpython_hints *hints;
    struct note_slot *notes; /* null if the process has no channel */
};

/* If its frames cannot be read, returns false and says what it is, such as "Python 3.15". */
bool cpython_identify(struct process_memory memory, const uint64_t symbols[PYTHON_SYMBOLS],
                      struct runtime_load *load, char unsupported[PYTHON_UNSUPPORTED_MAX]);
/* `load` is from cpython_identify. Safe in a signal handler. */
void cpython_from_load(struct cpython *python, const struct runtime_load *load,
                       struct note_slot *notes, struct cpython_hints *hints);

/* A frame's detail between the walk and cpython_settle_frames. */
union python_place {
    struct {
        uint64_t instruction : 48; /* its address */
        uint64_t copy : 15;
        uint64_t in_generator : 1;
    };
    uint64_t word;
};

static inline uint64_t cpython_index(const struct pprofd_frame *frame)
{
    return frame->detail % (1U << PYTHON_INDEX_BITS);
}

/* The address that an object's offsets are from. */
static inline uint64_t cpython_object(const struct cpython_layout *layout, uint64_t address)
{
    return address + layout->head;
}

/* Returns its fingerprint, in the bits above the index; or 0 unless a live code object is there. */
uint64_t cpython_read_code(const struct cpython *python, struct pprofd_trace *reader,
                           uint64_t address, uint64_t code[PYTHON_CODE_WORDS]);
/* Drops the frames that are not running code. False if that leaves a gap. */
bool cpython_settle_frames(const struct cpython *python, struct pprofd_trace *trace);

/* Writes UTF-8. Returns 0, 1 if it was cut short, or a negative errno. */
int cpython_read_string(const struct cpython_layout *layout, struct pprofd_trace *reader,
                        uint64_t address, char *text, size_t size);
/* An instruction's line, or 0 if that much of the line table does not tell. */
int cpython_read_line(const struct cpython_layout *layout, struct pprofd_trace *reader,
                      const uint64_t *code, uint64_t index, size_t bytes_max);

/* The thread's innermost frame, or C frame; 0 if it runs no Python. False if that is not known. */
bool cpython_find_top(const struct cpython *python, struct pprofd_trace *trace, uint64_t *top);

/* Has the next search ignore what was remembered of the thread. */
void cpython_forget_thread(struct cpython_hints *hints, pid_t tid);

/* As a pprofd_tracer's functions. */
enum pprofd_trace_result cpython_trace(const struct cpython *python, struct pprofd_trace *trace);
int cpython_describe(const struct cpython *python, struct process_memory memory,
                     const struct pprofd_frame *frame, struct pprofd_frame_info *info);
