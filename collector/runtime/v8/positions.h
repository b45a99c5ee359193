/* V8's tables of source positions, which lead from an offset in bytecode or in optimized code to a
 * position in a script, and to the inlined call that it is in. */
#pragma once

#include "collector/runtime/v8/heap.h"

struct v8_position {
    int32_t position; /* in units of its script's source, or -1 */
    int32_t inlining; /* the number of the inlined call, or -1 for the function itself */
};

#define V8_NO_POSITION ((struct v8_position){-1, -1})

/* `table` is an array of bytes. */
struct v8_position v8_position_find(struct v8_heap *heap, uint64_t table, uint64_t offset);

/* Gives the SharedFunctionInfo of the function that `at` is in, and makes `at` the place of the
 * call that it was inlined at. Returns 0 if it cannot. */
uint64_t v8_leave_inlined(struct v8_heap *heap, uint64_t deoptimization, uint64_t outermost,
                          struct v8_position *at);
