#include "collector/unwind/descriptor_search.h"

#include "collector/base/access.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum { DESCRIPTORS_MAX = 65536, LINK_BYTES = 48 };

/* Reading a link, unlike following it, cannot wait for the file system of some other file. A link
 * that is closed to us may be open to a broker. */
static bool may_lead_to(int proc, const char *link, const char *path)
{
    char target[MODULE_PATH_MAX];
    const ssize_t size = readlinkat(proc, link, target, MINIMUM(strlen(path), sizeof target));
    return size < 0 ? errno == EACCES : memcmp(target, path, (size_t)size) == 0;
}

static int open_if_same(int proc, const char *link, uint64_t inode)
{
    struct stat status;
    if (access_stat(proc, link, &status, 0) < 0 || status.st_ino != inode || status.st_nlink != 0)
        return -1;
    CLEANUP(access_close) int fd = file_open(proc, link);
    struct file_identity identity;
    return fd >= 0 && file_identity_read(fd, &identity) && identity.inode == inode &&
                   identity.device == status.st_dev
               ? take_fd(&fd)
               : -1;
}

int descriptor_search(const struct address_space *space, const struct mapping *mapping)
{
    /* The profiler's threads have a table of their own, and "self" has the main thread's. */
    const char *const process = space->is_own ? "self" : space->directory;
    const bool may_read_links = !space->is_own || !proc_may_be_filtered(space->proc);
    char path[LINK_BYTES];
    (void)snprintf(path, sizeof path, "%s/fd", process);
    CLEANUP(buffer_free) struct buffer numbers = {0};
    if (proc_list_ids(space->proc, path, &numbers) < 0)
        return -1;
    int fd = -1;
    /* A new descriptor is more likely to be among the last. */
    const size_t count = BUFFER_COUNT(&numbers, pid_t);
    for (size_t i = 1; i <= MINIMUM(count, (size_t)DESCRIPTORS_MAX) && fd < 0; i++) {
        (void)snprintf(path, sizeof path, "%s/fd/%d", process,
                       ((const pid_t *)numbers.data)[count - i]);
        if (!may_read_links || may_lead_to(space->proc, path, mapping->path))
            fd = open_if_same(space->proc, path, mapping->inode);
    }
    return fd;
}
