/* With _TIME_BITS=64, glibc's headers give two of our wrappers other symbols. These have the plain
 * ones, for programs that were built without it. locks.c has its own. */
#include "collector/base/common.h"
#include "collector/capture/preload/arm/abi.h"

#include <signal.h>
#include <stdarg.h>
#include <sys/prctl.h>

int sigtimedwait_time32(const sigset_t *set, siginfo_t *info,
                        const struct timespec32 *timeout) __asm__("sigtimedwait");
EXPORT int sigtimedwait_time32(const sigset_t *set, siginfo_t *info,
                               const struct timespec32 *timeout)
{
    if (!timeout)
        return sigtimedwait(set, info, NULL);
    return sigtimedwait(set, info,
                        &(struct timespec){.tv_sec = timeout->tv_sec, .tv_nsec = timeout->tv_nsec});
}

int prctl_time32(int option, ...) __asm__("prctl");
EXPORT int prctl_time32(int option, ...)
{
    long a[4];
    va_list rest;
    va_start(rest, option);
    for (size_t i = 0; i < COUNT_OF(a); i++)
        a[i] = va_arg(rest, long);
    va_end(rest);
    return prctl(option, a[0], a[1], a[2], a[3]);
}
