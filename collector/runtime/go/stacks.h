/* How a signal handler finds a thread's goroutine and system stack. Only programs with cgo take our
 * signal, and each exports a function whose five instructions show the way. */
#pragma once

#include "collector/base/proc.h"
#include "collector/runtime/built_ins.h"

#define GO_TOP_OF_STACK "_cgo_topofstack"

/* False if the code at `top_of_stack` is not what is expected. */
bool go_stacks_identify(struct process_memory memory, uint64_t top_of_stack,
                        struct runtime_load *load);

/* The runtime calls a goroutine a g, and a thread an m. */
struct go_load {
    int64_t g_offset;    /* from the thread pointer, to the running g */
    uint32_t m_offset;   /* in a g; its saved stack pointer comes next */
    uint32_t own_offset; /* in an m, of the program's g; that of its system stack is at 0 */
};
