/* V8's generated code: the Code object that an address lies in, and what its instructions show. */
#pragma once

#include "collector/runtime/v8/heap.h"

enum v8_code_kind {
    V8_NO_CODE, /* WebAssembly's is in no object */
    V8_STUB_CODE,
    V8_REGEXP_CODE,
    V8_BASELINE_CODE,
    V8_OPTIMIZED_CODE,
};

struct v8_code {
    uint64_t object;
    uint64_t start;
    uint64_t size;
    uint64_t deoptimization; /* or for baseline code its bytecode */
    uint64_t positions;
    uint64_t kind; /* enum v8_code_kind */
};

/* Both return zeros if there is none. */
struct v8_code v8_code_read(struct v8_heap *heap, uint64_t object);
struct v8_code v8_code_find(struct v8_heap *heap, uint64_t address);

/* Whether a function that is about to run this instruction has yet to make its frame, or has left
 * it. */
bool v8_code_is_frameless(struct v8_heap *heap, const struct v8_code *code, uint64_t address);
/* Whether V8 put this return address in place of the real one, to deoptimize a frame. */
bool v8_is_deoptimization_exit(struct v8_heap *heap, uint64_t address);
/* How far above the stack pointer the return address is, if this instruction alone shows that the
 * frame pointer is the caller's; or else -1. */
int v8_return_address_offset(struct v8_heap *heap, uint64_t address);
