/* System calls that leave errno alone and that no library can wrap, for signal handlers and for
 * the wrappers themselves. A failure is a negative errno. Each architecture's file gives:
 *
 *   raw_syscall             exactly the call that is named
 *   syscall_widened         the call that does the same with 64-bit times and 32-bit user ids
 *   CALL_MMAP               for an offset of 0
 *   CALL_FSTATAT, raw_stat  the call, and the type that it fills in
 *   CALL_SLEEP, raw_sleep, raw_pread */
#pragma once

#include "collector/base/arch.h"

#include <stdbool.h>
#include <sys/syscall.h>

#include ARCH_HEADER(base, raw_syscall.h)

#define RAW_SYSCALL_PADDED(number, a, b, c, d, e, f, ...)                                          \
    raw_syscall(syscall_widened(number), (long)(a), (long)(b), (long)(c), (long)(d), (long)(e),    \
                (long)(f))
#define RAW_SYSCALL(...) RAW_SYSCALL_PADDED(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)

/* For a result that may be an address, which can look negative. */
static inline bool raw_failed(long result)
{
    enum { ERRNO_MAX = 4095 };
    return result < 0 && result >= -ERRNO_MAX;
}
