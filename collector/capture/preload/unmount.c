/* The gatherer holds a file for a moment after the last process that mapped it has ended, until its
 * frames have been named. A script that runs a program and then unmounts its file system must not
 * fail for that, so a refusal is put to the kernel again. */
#include "collector/base/raw_syscall.h"
#include "collector/capture/preload/state.h"

enum {
    PAUSE_NS = 5 * MILLISECOND_NS,
    /* In the life of a process, so that one which meets many busy mounts waits a second in all. */
    PAUSES_MAX = SECOND_NS / PAUSE_NS,
};

EXPORT int umount2(const char *target, int flags)
{
    static _Atomic int pauses;
    const struct timespec pause = timespec_from_ns(PAUSE_NS);
    const int saved_errno = errno;
    while (REAL(umount2)(target, flags) < 0) {
        if (errno != EBUSY || !profiled_freely() || pauses >= PAUSES_MAX)
            return -1;
        pauses++;
        raw_sleep(&pause);
        errno = saved_errno;
    }
    return 0;
}

EXPORT int umount(const char *target)
{
    return umount2(target, 0);
}
