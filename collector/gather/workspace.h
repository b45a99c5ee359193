/* Memory that the gatherer works in, on behalf of whichever target it is at. It is large, but
 * little of it is touched. */
#pragma once

#include "collector/base/time_budget.h"
#include "collector/channel/record.h"
#include "collector/gather/spans.h"
#include "collector/gather/steering.h"
#include "collector/gather/target.h"
#include "collector/runtime/frame_text.h"
#include "collector/runtime/runtimes.h"

/* A sample's frames, as they are put together. */
struct composition {
    uint32_t native_count; /* without a marker */
    uint32_t count;
    bool cut;
    struct time_budget describing;
    frame_t native[STACK_FRAMES_MAX + 1];
    frame_t frames[SAMPLE_FRAMES_MAX];
    uint64_t stack_pointers[STACK_FRAMES_MAX];
    bool is_loop[STACK_FRAMES_MAX];
    struct pprofd_frame placed[TRACED_FRAMES_MAX]; /* see runtime/entries.h */
    struct frame_text text;
    char thread_name[RUNTIME_THREAD_NAME_MAX];
    struct steering steering;
};

struct workspace {
    struct composition composition;
    struct runtime_searches searches;
    struct context_searches context_searches;
    /* A copy of a record, or else of a sleeping thread's stack. */
    union {
        uint64_t record[RECORD_WORDS_MAX];
        uint8_t stack[STACK_COPY_BYTES_MAX];
    };
};
