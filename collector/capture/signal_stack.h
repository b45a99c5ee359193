/* The alternate stack that the profiler gives each thread that has none. */
#pragma once

#include "collector/base/common.h"

#include <signal.h>

/* The host's SA_ONSTACK handlers run on it too, hence the room. The odd size tells it from one of
 * the host's. */
enum { SIGNAL_STACK_BYTES = (256 << 10) - 176 };

static inline bool signal_stack_is_ours(const stack_t *stack)
{
    return !(stack->ss_flags & SS_DISABLE) && stack->ss_size == SIGNAL_STACK_BYTES;
}
