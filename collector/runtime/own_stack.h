/* An interpreter's globals do not say which thread runs it, but they point into that one's stack.
 */
#pragma once

#include "collector/base/common.h"
#include "collector/base/public.h"

enum { USUAL_STACK_BYTES = 8 << 20 };

/* Whether an address is in the part of a traced thread's stack that is in use. The C library puts a
 * thread's descriptor just above its stack, and the first thread's below. */
static inline bool is_on_own_stack(const struct pprofd_trace *trace, uint64_t address)
{
    const uint64_t sp = trace->registers->sp;
    if (trace->thread == 0)
        return address - sp < USUAL_STACK_BYTES;
    return sp <= address && !(sp < trace->thread && trace->thread < address);
}
