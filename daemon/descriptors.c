#include "daemon/descriptors.h"

#include "collector/base/proc.h"

#include <fcntl.h>

void descriptors_reserve_standard(void)
{
    int fd;
    do
        fd = open("/dev/null", O_RDWR | O_CLOEXEC);
    while (fd >= 0 && fd <= STDERR_FILENO);
    close_fd(&fd);
}

void descriptors_release_standard(int last)
{
    CLEANUP(close_fd) const int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int fd = 0; fd <= last; fd++)
        dup2(null, fd);
}

static void close_unless(const int *kept, size_t count, bool keep_own)
{
    CLEANUP(buffer_free) struct buffer fds = {0};
    proc_list_ids(AT_FDCWD, "/proc/self/fd", &fds);
    for (size_t i = 0; i < BUFFER_COUNT(&fds, int); i++) {
        const int fd = ((const int *)fds.data)[i];
        bool keep = fd <= STDERR_FILENO || (keep_own && (fcntl(fd, F_GETFD) & FD_CLOEXEC));
        for (size_t k = 0; k < count; k++)
            keep |= kept[k] == fd;
        if (!keep)
            close(fd);
    }
}

void descriptors_close_inherited(void)
{
    close_unless(NULL, 0, true);
}

void descriptors_close_others(const int *kept, size_t count)
{
    close_unless(kept, count, false);
}
