#include "daemon/supervise/kernel_check.h"

#include "collector/base/buffer.h"
#include "collector/base/explain.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>

/* It tells the gatherer when a process has ended, and whose a pid is. */
static bool has_pidfd(void)
{
    CLEANUP(close_fd) const int fd = (int)syscall(SYS_pidfd_open, getpid(), 0);
    return fd >= 0 || (errno != ENOSYS && errno != EPERM);
}

/* It keeps the child of a bare clone from writing to a channel that it does not have. */
static bool has_wipe_on_fork(void)
{
    const size_t size = (size_t)getpagesize();
    void *const page = pages_allocate(size);
    const bool works = !page || madvise(page, size, MADV_WIPEONFORK) == 0;
    pages_free(page, size);
    return works;
}

int kernel_check(struct reason *why)
{
    const bool pidfd = has_pidfd(), wipe = has_wipe_on_fork();
    if (pidfd && wipe)
        return 0;
    return explain(why, -ENOSYS,
                   "--supervise and --output need %s%s%s, which this kernel or sandbox lacks, as "
                   "gVisor does: use plain `pprofd run`, and fetch profiles from its port",
                   pidfd ? "" : "pidfd_open", pidfd || wipe ? "" : " and ",
                   wipe ? "" : "MADV_WIPEONFORK");
}
