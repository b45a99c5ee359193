/* The code of an interpreter's loop, and of what lies around it, for a runtime's `is_loop`. */
#pragma once

#include "collector/runtime/runtime.h"

enum { LOOP_CODE_PARTS_MAX = 8 };

/* What one of the functions below has found. It starts zeroed. */
struct loop_code {
    uint64_t address; /* that the parts were found for, in this module */
    uint32_t module;
    uint32_t count;
    struct {
        uint32_t start, size; /* as frames' offsets */
    } parts[LOOP_CODE_PARTS_MAX];
};

/* Whether a frame is in the function that begins at `address`, which may be 0. That includes the
 * unlikely blocks that the compiler moved away from it. */
bool loop_code_holds(struct runtime_view view, struct loop_code *loop, uint64_t address,
                     frame_t frame);
/* Whether it is in one of the first few functions that this one calls directly. That finds a
 * function which is not exported, though only on x86-64. */
bool loop_code_calls(struct runtime_view view, struct loop_code *callees, uint64_t address,
                     frame_t frame);
