/* clock_gettime for the library that this file is linked into, and for nobody else. A host may have
 * replaced the C library's, as ThreadSanitizer and libfaketime do, with one that takes locks or
 * tells another time. Runs in signal handlers. */
#include "collector/base/raw_syscall.h"

#include <dlfcn.h>
#include <time.h>

static int ask_kernel(clockid_t clock, struct timespec *time)
{
    return RAW_SYSCALL(SYS_clock_gettime, clock, time) < 0 ? -1 : 0;
}

static int (*read_clock)(clockid_t clock, struct timespec *time) = ask_kernel;

/* Only the C library's own definition has a version. It reads most clocks with no system call. */
__attribute__((constructor(101))) static void find_clock(void)
{
    void *const found = dlvsym(RTLD_DEFAULT, "clock_gettime", "GLIBC_2.17");
    if (found)
        read_clock = found;
}

__asm__(".hidden clock_gettime");
int clock_gettime(clockid_t clock, struct timespec *time)
{
    return read_clock(clock, time);
}
