/* Replaces clock_gettime, as libfaketime does, with one that is not safe in a signal handler.
 * Only the program itself may call it. */
#include "tests/hosts/host.h"

#include <sys/syscall.h>

static _Thread_local bool expected;

int clock_gettime(clockid_t clock, struct timespec *time)
{
    CHECK(expected, "the profiler called our clock_gettime");
#ifdef SYS_clock_gettime64
    if (sizeof(time_t) == sizeof(int64_t))
        return (int)syscall(SYS_clock_gettime64, clock, time);
#endif
    return (int)syscall(SYS_clock_gettime, clock, time);
}

NOINLINE void own_clock_work(void)
{
    expected = false;
    spin(1000);
    expected = true;
}

int main(int argc, char **argv)
{
    expected = true;
    start(argc, argv);
    while (running())
        own_clock_work();
    return ok();
}
