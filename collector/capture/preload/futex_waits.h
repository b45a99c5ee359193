/* Waits that the host makes through syscall(), as the locks of Rust, Abseil and C++20's atomics do.
 * They go in the block profile. Nothing tells who holds such a lock, so none is in the mutex one.
 */
#pragma once

#include "collector/base/common.h"
#include "collector/base/raw_syscall.h"

/* Older headers lack these. New calls have the same number on every architecture. */
enum { CALL_FUTEX_WAITV = 449, CALL_FUTEX_WAIT = 455 };

/* The old call with its many operations, for either size of time. */
static inline bool is_plain_futex(long number)
{
    return number == SYS_futex || number == syscall_widened(SYS_futex);
}

static inline bool is_futex_call(long number)
{
    return is_plain_futex(number) || number == CALL_FUTEX_WAITV || number == CALL_FUTEX_WAIT;
}

/* Before a futex call: the time, or 0 if it is not a wait that is to be measured. */
int64_t futex_wait_begin(long number, const long arguments[6]);
/* After it, with its errno: whether the thread had to wait. */
bool futex_had_to_wait(long number, const long arguments[6], long result);
