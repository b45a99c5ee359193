/* A weighted stack, as every source hands it to the store or to the leader. */
#pragma once

#include "collector/base/frame.h"
#include "collector/base/kind.h"

enum { LABELS_TEXT_MAX = 2048, SAMPLE_TEXT_MAX = 60 << 10 };

/* Which requests a CPU sample is for; see fast.h. A fast request is one above the kernel's tick. */
enum cpu_stream {
    CPU_STREAM_ALL,
    CPU_STREAM_SLOW, /* and the history: from the timer of a thread that has a perf event too */
    CPU_STREAM_FAST,
};

/* What it points to lasts only for the call that it is passed to. */
struct sample {
    enum profile_kind kind;
    pid_t pid;
    int64_t time_ns; /* on the monotonic clock; for PROFILE_WALL, the end of its span */
    union {
        uint32_t round;  /* for PROFILE_THREADS: the flush that asked for it */
        uint32_t stream; /* for PROFILE_CPU: an enum cpu_stream */
    };
    char thread[THREAD_NAME_MAX];
    const char *labels; /* "key=value\n" for each, in under LABELS_TEXT_MAX bytes; or null */
    uint64_t key;       /* at most 48 bits */
    int64_t values[SAMPLE_VALUES];
    const frame_t *frames; /* leaf first */
    uint32_t frame_count;  /* 1 to SAMPLE_FRAMES_MAX */
    const char *text;      /* the strings of FRAME_TEXT frames, each ended by NUL */
    uint32_t text_size;    /* at most SAMPLE_TEXT_MAX */
};

struct sink {
    void (*add)(const struct sample *sample);
    void (*note)(enum profile_kind kind, const char *text);
};

/* A comment for the profiles of one kind that are being gathered now. */
PRINTF_LIKE(3, 4)
void sink_note(const struct sink *sink, enum profile_kind kind, const char *format, ...);
