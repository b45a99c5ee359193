/* The code of an interpreter's loop, for a runtime's `is_loop`. */
#pragma once

#include "collector/runtime/runtime.h"

/* It starts zeroed. */
struct loop_code {
    uint64_t address; /* that the parts were found for */
    struct {
        frame_t start;
        uint64_t size;
    } parts[2]; /* the function, and the unlikely blocks that the compiler moved away from it */
};

/* Whether a frame is in the function that begins at `address`, which may be 0. */
bool loop_code_holds(struct runtime_view view, struct loop_code *loop, uint64_t address,
                     frame_t frame);
