#include "collector/capture/preload/io_uring.h"

#include "collector/base/raw_syscall.h"
#include "collector/capture/preload/signals.h"

enum { MIN_COMPLETE = 2, FLAGS, OPTIONS, OPTIONS_BYTES };

static long enter(const long a[6], const void *options)
{
    return raw_syscall(SYS_io_uring_enter, a[0], a[1], a[2], a[3], (long)options, a[5]);
}

long io_uring_call(const long a[6])
{
    const void *const given = (const void *)a[OPTIONS];
    const unsigned flags = (unsigned)a[FLAGS];
    if (!signal_held || !(flags & RING_GETEVENTS) || (unsigned)a[MIN_COMPLETE] == 0)
        return enter(a, given);

    /* A mask of the host's holds for the wait, so our signal can be added to it for nothing. */
    const uint64_t ours = UINT64_C(1) << (sampling_signal - 1);
    if (!(flags & RING_EXT_ARG) && given && a[OPTIONS_BYTES] == sizeof ours)
        return enter(a, &(uint64_t){*(const uint64_t *)given | ours});
    if ((flags & (RING_EXT_ARG | RING_EXT_ARG_REGISTERED)) == RING_EXT_ARG && given &&
        a[OPTIONS_BYTES] == sizeof(struct ring_wait_options)) {
        struct ring_wait_options options = *(const struct ring_wait_options *)given;
        if (options.mask && options.mask_bytes == sizeof ours) {
            const uint64_t mask = *(const uint64_t *)pointer_to(options.mask) | ours;
            options.mask = (uintptr_t)&mask;
            return enter(a, &options);
        }
    }
    if (io_uring_can_resume || is_confined())
        return enter(a, given);

    uint64_t before = 0;
    RAW_SYSCALL(SYS_rt_sigprocmask, SIG_BLOCK, &ours, &before, sizeof ours);
    const long result = enter(a, given);
    if (!(before & ours))
        RAW_SYSCALL(SYS_rt_sigprocmask, SIG_UNBLOCK, &ours, NULL, sizeof ours);
    return result;
}
