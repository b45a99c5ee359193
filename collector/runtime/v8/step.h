/* Steps over V8's frames in a copy of a stack, and says which functions they stand for. */
#pragma once

#include "collector/runtime/v8/builtins.h"
#include "collector/runtime/v8/places.h"

/* All that the gatherer knows of one process's V8. */
struct v8 {
    const struct runtime_process *process;
    struct v8_heap heap;
    struct v8_builtins builtins;
    struct v8_places places;
    uint32_t edition; /* goes up whenever `places` is emptied, and functions are numbered anew */
};

/* A frame's id is one of these, or the edition above a function's number. Its detail is a line. */
enum v8_frame_id { V8_UNKNOWN_FRAME, V8_WASM_FRAME, V8_REGEXP_FRAME };

enum { V8_EDITION_SHIFT = 32 };

enum pprofd_trace_result v8_step(struct v8 *v8, struct pprofd_trace *trace);
