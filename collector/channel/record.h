/* What a host's thread queues for each stack that it takes.
 *
 * In a ring, a struct record is followed by its addresses; if `traced`, by a struct traces and,
 * unless that has no frames, a stack pointer for each address; and if the walk is unfinished, by a
 * struct unfinished and the bytes of its copies. */
#pragma once

#include "collector/base/public.h"
#include "collector/channel/frame.h"
#include "collector/channel/kind.h"
#include "collector/channel/span.h"

/* Sums of values that are each below this are far from overflowing. */
#define VALUE_MAX (INT64_C(1) << 52)

enum {
    /* A record's kind is an enum profile_kind or this: the stack of a thread that is starting,
     * which shows the frames that the C library puts at the root of every thread. */
    RECORD_THREAD_ROOT = PROFILE_KIND_COUNT,
    /* A walk ends at the root, with the enum marker that says why it fell short, or at a frame
     * whose rule the cache lacks. */
    RECORD_AT_ROOT = MARKER_NONE,
    RECORD_UNFINISHED = MARKER_COUNT,

    RECORD_REGISTERS = 33,  /* enough for any processor */
    THREAD_STACKS_MAX = 2,  /* its own, and that for signals */
    RUNTIME_STACKS_MAX = 3, /* see struct host_part */
    STACK_COPIES_MAX = THREAD_STACKS_MAX + RUNTIME_STACKS_MAX,
    STACK_COPY_BYTES_MAX =
        BY_WORD_SIZE(640 << 10, 140 << 10), /* for all of a record's copies together */
    NO_SLOT = UINT16_MAX,

    /* Tracers are numbered in this order: the program's, and then ours; see runtime/built_ins.h. */
    HOST_TRACERS_MAX = 7,
    BUILT_INS_MAX = 9,
    TRACERS_MAX = HOST_TRACERS_MAX + BUILT_INS_MAX,
    TRACED_FRAMES_MAX = STACK_FRAMES_MAX,
    TRACE_NOT_RUN = PPROFD_TRACE_FAILURE + 1,
};

struct record {
    uint8_t kind;
    uint8_t end;
    uint8_t leaf; /* MARKER_UNSAMPLED to put that at the leaf end, or MARKER_NONE */
    uint8_t traced;
    uint16_t count;
    uint16_t slot;       /* its thread's, or NO_SLOT */
    uint32_t generation; /* the loader's */
    pid_t tid;           /* as its own pid namespace has it */
    uint32_t labels;
    uint64_t caller; /* a return address: the frames that it leads from are ours, and left out */
    int64_t time_ns;
    /* PROFILE_CPU: the time for all requests, and the time for fast ones; one of them is 0. `key`
     * is the place of a timer's sample, as in signal_context.h, and 0 for an event's. At a thread's
     * end, it is when the thread began. PROFILE_THREADS: the thread's state, and with `key` the
     * arguments of its system call. PROFILE_HEAP: see heap_record_pack, and the bytes; `key` is the
     * block's ticket, or 0. Any other: the sample's values. */
    int64_t values[2];
    uint64_t key;
    uint64_t name[THREAD_NAME_MAX / sizeof(uint64_t)];
    struct trace_span span; /* only with a stack of PROFILE_CPU or PROFILE_THREADS */
};

/* What each tracer gave, by its number. Their frames follow one another. */
struct traces {
    uint64_t total;
    uint16_t counts[TRACERS_MAX];
    uint8_t results[TRACERS_MAX]; /* enum pprofd_trace_result, or TRACE_NOT_RUN */
    struct pprofd_frame frames[TRACED_FRAMES_MAX];
};

/* Where the walk stopped, as in struct cursor, and which parts of the stack were copied. */
struct unfinished {
    uint64_t registers[RECORD_REGISTERS];
    uint64_t root;
    uint32_t interrupted;
    uint32_t guessed;
    struct {
        uint64_t start;
        uint32_t size;
        uint32_t cut; /* the stack goes on above it */
    } copies[STACK_COPIES_MAX];
};

enum {
    RECORD_WORDS_MAX = (sizeof(struct record) + 2 * sizeof(uint64_t) * STACK_FRAMES_MAX +
                        sizeof(struct traces) + sizeof(struct unfinished) + STACK_COPY_BYTES_MAX) /
                       sizeof(uint64_t),
};

/* The words that are in use, which are all that a record holds. */
static inline uint32_t traces_words(const struct traces *traces)
{
    return (uint32_t)((offsetof(struct traces, frames) + traces->total * sizeof traces->frames[0]) /
                      sizeof(uint64_t));
}

enum { HEAP_SIZE_CLASS_BITS = 4 };

/* One word for how many blocks a sample stands for, which is below 2^31, and for their size, which
 * is rounded up to its leading bits. */
static inline int64_t heap_record_pack(int64_t count, uint64_t size)
{
    const int shift = MAXIMUM(64 - HEAP_SIZE_CLASS_BITS - __builtin_clzll(size), 0);
    const uint64_t leading = ((size - 1) >> shift) + 1;
    return count << 16 | (int64_t)(leading << 8) | shift;
}

static inline int64_t heap_record_count(int64_t packed)
{
    return packed >> 16;
}

static inline uint64_t heap_record_size(int64_t packed)
{
    const uint64_t size = (uint64_t)(uint8_t)(packed >> 8) << (packed & 63);
    return MINIMUM(size, (UINT64_C(1) << FRAME_OFFSET_BITS) - 1);
}
