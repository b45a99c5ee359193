/* System calls that leave errno alone and that no library can wrap, for signal handlers and for
 * the wrappers themselves. A failure is a negative errno. */
#pragma once

#include <sys/syscall.h>

#ifdef __aarch64__
#include "collector/base/raw_syscall_aarch64.h"
#else
#include "collector/base/raw_syscall_x86_64.h"
#endif

#define RAW_SYSCALL_PADDED(number, a, b, c, d, e, f, ...)                                          \
    raw_syscall(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
#define RAW_SYSCALL(...) RAW_SYSCALL_PADDED(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
