/* The parts of a channel that are about runtimes' own frames. */
#pragma once

#include "collector/channel/record.h"

#include <stdatomic.h>

enum {
    TRACER_NAME_MAX = 32,
    TRACER_STEPS = 1 << 16, /* beside a tracer's public flags: it has `claim` and `step` */
    CLAIMS_MAX = 256,       /* for all of a process's tracers together */
    RUNTIME_SYMBOLS_MAX = 8,
    RUNTIME_LOADS_MAX = 8,
    RUNTIME_LOAD_BYTES = 512,
    FRAME_NOTES = BY_WORD_SIZE(2048, 64),
    FRAME_NOTE_WORDS = 40,
};

/* One of the program's own. */
struct channel_tracer {
    _Atomic uint32_t present; /* stored with release after the rest */
    uint32_t flags;
    char name[TRACER_NAME_MAX];
};

enum tracer_function { TRACER_DESCRIBE, TRACER_TRACE, TRACER_CLAIM, TRACER_STEP };

/* The gatherer's call of one of the program's tracers, when it is in another process. The fields
 * belong to the gatherer while the two counters are equal, and otherwise to the program. Each side
 * publishes its counter with release. */
struct tracer_call {
    _Atomic uint32_t asked;
    _Atomic uint32_t answered;
    uint32_t tracer;
    uint32_t function; /* enum tracer_function */
    pid_t tid;
    int32_t result; /* of describe, claim or step */
    uint64_t handle;
    struct pprofd_frame frame;
    struct pprofd_frame_info info;
    struct traces traces; /* from trace or step */
    struct pprofd_range claims[CLAIMS_MAX];
    /* For trace and step. */
    struct pprofd_registers registers;
    uint32_t interrupted;
    uint32_t note_count;
    struct pprofd_frame notes[TRACED_FRAMES_MAX];
    uint64_t stack_start;
    uint64_t stack_size;
    uintptr_t stack[STACK_COPY_BYTES_MAX / sizeof(uintptr_t)];
};

/* All that a signal handler must know to read one copy of a runtime, such as addresses and offsets.
 * Each runtime has a structure of its own here. */
struct runtime_load {
    _Alignas(uint64_t) uint8_t bytes[RUNTIME_LOAD_BYTES];
};

/* One of those that pprofd knows. */
struct channel_runtime {
    /* From the process, if the program was linked with it: its symbols' addresses. */
    _Atomic uint64_t linked[RUNTIME_SYMBOLS_MAX];
    /* An index into `loads`, with release. A handler may still be reading an earlier one, so they
     * are used in turn. */
    _Atomic uint32_t load;
    struct runtime_load loads[RUNTIME_LOADS_MAX];
};

/* See runtime/notes.h. */
struct note_slot {
    _Atomic uint64_t key;
    _Atomic uint64_t used; /* beside the key, in one cache line */
    _Atomic uint64_t words[FRAME_NOTE_WORDS];
};
