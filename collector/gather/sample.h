/* A weighted stack, as every source hands it to the store or to the leader. */
#pragma once

#include "collector/channel/frame.h"
#include "collector/channel/kind.h"
#include "collector/channel/span.h"

enum { LABELS_TEXT_MAX = 2048, SAMPLE_TEXT_MAX = 60 << 10, TITLE_MAX = 48 };

/* If a sample has this label, it is the first; see title.h. */
#define TITLE_LABEL "process_title="

/* A frame in the kernel is a marker with this bit, and the rest of its address. Such frames are
 * only ever at the leaf end of a CPU sample, and only for the requests that want them. */
#define KERNEL_FRAME_FLAG (UINT64_C(1) << (FRAME_OFFSET_BITS - 1))

static inline frame_t frame_in_kernel(uint64_t address)
{
    return frame_make(FRAME_MARKER, address | KERNEL_FRAME_FLAG);
}

static inline bool frame_is_in_kernel(frame_t frame)
{
    return frame_module(frame) == FRAME_MARKER && frame & KERNEL_FRAME_FLAG;
}

/* Which requests a CPU sample is for; see fast.h. A fast request is one above the kernel's tick. */
enum cpu_stream {
    CPU_STREAM_ALL,
    CPU_STREAM_SLOW, /* and the history: from the timer of a thread that has a perf event too */
    CPU_STREAM_FAST,
};

/* Who a wall sample is for. A request takes nothing from the history's slow rounds, so the time
 * just before its own first round is in two streams. */
enum wall_stream { WALL_STREAM_ALL, WALL_STREAM_HISTORY, WALL_STREAM_REQUESTS, WALL_STREAM_COUNT };

/* The round of the heap's live values at a new peak, which no flush asked for. */
#define PEAK_ROUND UINT32_MAX
/* The round of changes in the heap's live values, for the history. Only these may be negative. */
#define LIVE_CHANGE_ROUND (UINT32_MAX - 1)
/* The same, when they include the blocks that a child takes over from its ended parent. */
#define ADOPTION_ROUND (UINT32_MAX - 2)

static inline bool round_is_live_change(uint32_t round)
{
    return round == LIVE_CHANGE_ROUND || round == ADOPTION_ROUND;
}

/* The index of a further value of PROFILE_MUTEX and PROFILE_BLOCK: for how long before the sample's
 * time the waiting went on. It is less than their sum where several threads waited at once.
 * PROFILE_WALL has it only for such a sum; see sample_span_ns. */
enum { WAIT_LENGTH = 2 };
/* The same for PROFILE_CPU: the part of its time that is told so late that it may have been shown
 * already; see cpu_fill_cancel. */
enum { CPU_LATE = 1 };

/* What it points to lasts only for the call that it is passed to. */
struct sample {
    enum profile_kind kind;
    pid_t pid;
    int64_t time_ns; /* on the monotonic clock; for PROFILE_WALL, the end of its span */
    union {
        /* For PROFILE_THREADS, and for the live values of PROFILE_HEAP: the flush that asked. */
        uint32_t round;
        uint32_t stream; /* an enum cpu_stream or an enum wall_stream */
    };
    char thread[THREAD_NAME_MAX];
    const char *labels; /* "key=value\n" for each, in under LABELS_TEXT_MAX bytes; or null */
    uint64_t key;       /* at most 48 bits */
    int64_t values[SAMPLE_VALUES];
    const frame_t *frames;      /* leaf first */
    uint32_t frame_count;       /* 1 to SAMPLE_FRAMES_MAX */
    const char *text;           /* the strings of FRAME_TEXT frames, each ended by NUL */
    uint32_t text_size;         /* at most SAMPLE_TEXT_MAX */
    const char *runtime_thread; /* or null; for the gatherer alone: see thread_name.h */
    struct trace_span span;     /* for PROFILE_CPU, PROFILE_WALL and PROFILE_THREADS; or none */
    /* For cpu_add, which puts them before `frames`. */
    const frame_t *kernel_frames;
    uint32_t kernel_frame_count;
};

/* The last frame is never one. */
static inline uint32_t sample_count_kernel_frames(const struct sample *sample)
{
    uint32_t count = 0;
    while (sample->kind == PROFILE_CPU && count + 1 < sample->frame_count &&
           frame_is_in_kernel(sample->frames[count]))
        count++;
    return count;
}

/* For how long before its time a wall sample went on. */
static inline int64_t sample_span_ns(const struct sample *sample)
{
    return sample->values[WAIT_LENGTH] > 0 ? sample->values[WAIT_LENGTH] : sample->values[0];
}

/* How much of a process's CPU time was the kernel's, between two times, as its ticks count it. */
struct kernel_share {
    int64_t since_ns;
    int64_t until_ns;
    int64_t system_ns;
    int64_t total_ns;
    uint64_t stacks_refused; /* the kernel's stacks were wanted, and may not be had */
};

/* Where the gatherer's findings go. */
struct sink {
    void *context;
    void (*add)(void *context, const struct sample *sample);
    /* `pid` is the process that it concerns, or 0 for all. */
    void (*note)(void *context, pid_t pid, enum profile_kind kind, const char *text);
    /* The samples of PEAK_ROUND that follow replace those before. Null unless peaks are wanted. */
    void (*begin_peak)(void *context);
    /* A program has ended, and its live blocks with it. May be null. */
    void (*end_program)(void *context, pid_t pid);
    /* May be null. */
    void (*add_kernel_share)(void *context, pid_t pid, const struct kernel_share *share);
};

static inline void sink_add(const struct sink *sink, const struct sample *sample)
{
    sink->add(sink->context, sample);
}

/* A comment for the profiles of one kind that are being gathered now. */
PRINTF_LIKE(4, 5)
void sink_note_about(const struct sink *sink, pid_t pid, enum profile_kind kind, const char *format,
                     ...);
#define sink_note(sink, ...) sink_note_about(sink, 0, __VA_ARGS__)

enum history_demand {
    HISTORY_OFF,
    HISTORY_KEPT,
    HISTORY_FOLLOWED, /* its news is taken each second, so even idle threads are reported that often
                       */
};

/* What the open requests want of every process. */
struct demand {
    int32_t hz[PROFILE_KIND_COUNT]; /* 0 for a kind that nobody is watching */
    int32_t fast_hz;  /* the highest CPU rate that a request wants, if it is above the tick */
    uint32_t signal;  /* whether sleeping threads may be signalled */
    uint32_t kernel;  /* whether CPU samples are to have the kernel's frames */
    uint32_t history; /* enum history_demand */
    uint32_t store;   /* tells this store from any earlier one; never 0 */
};

/* A request is about to be answered or, in round 0, a process is about to go. */
struct flush {
    uint32_t round;
    uint32_t kinds;  /* bit (1 << kind) */
    int64_t time_ns; /* a time within their windows, for what is found only now */
    uint32_t signal;
    uint32_t unhurried; /* those of the kinds for which nobody waits: only comments are wanted */
};

static inline bool flush_is_unhurried(const struct flush *flush, enum profile_kind kind)
{
    return flush->unhurried & 1U << kind;
}

static inline bool flush_wants(const struct flush *flush, enum profile_kind kind)
{
    return flush->kinds & 1U << kind;
}
