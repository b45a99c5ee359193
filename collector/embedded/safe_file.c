#include "collector/embedded/safe_file.h"

#include "collector/base/proc.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

enum { COPY_BYTES_MAX = 64 << 20 };

/* A line of mountinfo is "ID PARENT MAJOR:MINOR ... - TYPE ...". The id finds a file whose device
 * is not its mount's, as on btrfs, and the device one from another mount namespace. */
static bool describes_mount(const char *line, const struct statx *file)
{
    char *rest;
    const uint64_t id = strtoull(line, &rest, 10);
    (void)strtoull(rest, &rest, 10);
    const uint64_t major = strtoull(rest, &rest, 10);
    return (file->stx_mask & STATX_MNT_ID && id == file->stx_mnt_id) ||
           (*rest == ':' && major == file->stx_dev_major &&
            strtoull(rest + 1, NULL, 10) == file->stx_dev_minor);
}

bool file_is_safe(int proc, const char *leader, int fd)
{
    struct statx file;
    if (fcntl(fd, F_GET_SEALS) >= 0)
        return true;
    /* The files of /proc and its like, of which some wait when they are read, have no size. */
    if (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE | STATX_SIZE | STATX_MNT_ID,
              &file) < 0 ||
        !S_ISREG(file.stx_mode) || file.stx_size == 0)
        return false;
    if (file.stx_dev_major != 0)
        return true;
    CLEANUP(buffer_free) struct buffer mounts = {0};
    if (proc_read(proc, &mounts, "%s/mountinfo", leader) < 0)
        return false;
    for (char *rest = mounts.data, *line; (line = strsep(&rest, "\n"));)
        if (describes_mount(line, &file))
            return !strstr(line, " - fuse");
    return false;
}

int safe_file_copy(int fd)
{
    struct stat status;
    if (fstat(fd, &status) < 0 || status.st_size > COPY_BYTES_MAX)
        return -1;
    CLEANUP(close_fd) int copy = memfd_create("pprofd-module", MFD_CLOEXEC);
    return copy >= 0 && sendfile(copy, fd, &(off_t){0}, (size_t)status.st_size) == status.st_size
               ? take_fd(&copy)
               : -1;
}
