/* Placing the frames of an interpreter that leaves nothing of them on the native stack.
 *
 * Each time that C enters such an interpreter, its loop gets a native frame, and the interpreter
 * flags the first frame that this loop runs. The tracer marks those entries, and the gatherer pairs
 * them with the native frames for which the runtime's `is_loop` holds. */
#pragma once

#include "collector/base/public.h"
#include "collector/channel/frame.h"

/* No stack is so high in a 64-bit process. No such interpreter is read in a 32-bit one. */
#define ENTRY_BIT (UINT64_C(1) << 63)

/* An entry's `stack_address`. If `above` is on the native stack, the loop is leafward of it. That
 * keeps the pairs in step past a loop whose frames have gone already. Any other value is ignored.
 */
static inline const void *entry_mark(uint64_t above)
{
    return pointer_to(above | ENTRY_BIT);
}

/* A `stack_address` that is in no native frame, and so places its frames at the root. */
#define PLACED_AT_ROOT ((const void *)1)

struct native_stack {
    uint32_t count;
    const uint64_t *pointers; /* each frame's stack pointer, leaf first */
    const bool *is_loop;
};

/* Turns each mark into an address in its loop's frame. `is_whole` says that both the frames and the
 * native stack reach their root. Returns how many of the innermost frames to leave out, because
 * they are not running. */
size_t entries_place(struct pprofd_frame *frames, size_t count, const struct native_stack *native,
                     bool is_whole);
