#include "daemon/push/kept_file.h"

#include "collector/base/explain.h"
#include "collector/base/parse.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

enum { FILE_MIB_MAX = 4 };

static int read_whole(const char *path, struct buffer *bytes)
{
    CLEANUP(close_fd) const int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return -errno;
    if (!S_ISREG(status.st_mode))
        return -ESPIPE;
    if ((uint64_t)status.st_size > FILE_MIB_MAX * MIB)
        return -EFBIG;
    if (!buffer_extend(bytes, (size_t)status.st_size))
        return -ENOMEM;
    const ssize_t size = read(fd, bytes->data, bytes->size);
    bytes->size = (size_t)MAXIMUM(size, 0);
    return size < 0 ? -errno : 0;
}

int kept_file_open(struct kept_file *file, const char *path, const char *setting,
                   struct reason *why)
{
    CLEANUP(buffer_free) struct buffer bytes = {0};
    int error = parse_path(path, file->path, sizeof file->path);
    if (error < 0)
        return explain(why, error, "%s: a full path has 1 to %d bytes", setting,
                       SETTING_PATH_MAX - 1);
    error = read_whole(file->path, &bytes);
    if (error == -ESPIPE || error == -EFBIG)
        return explain(why, error, "%s: %.300s is not a plain file of up to %d MiB", setting,
                       file->path, FILE_MIB_MAX);
    const int copy = error < 0 ? -1 : memfd_create("pprofd-kept", MFD_CLOEXEC);
    if (error == 0)
        error = copy < 0 ? -errno : buffer_write(&bytes, copy);
    (void)snprintf(file->copy_path, sizeof file->copy_path, "/proc/self/fd/%d", copy);
    return error < 0 ? explain_errno(why, error, "%s: cannot read %.300s", setting, file->path) : 0;
}

const char *kept_file_path(const struct kept_file *file)
{
    if (!file->path[0])
        return NULL;
    return access(file->path, R_OK) == 0 ? file->path : file->copy_path;
}

int kept_file_read(const struct kept_file *file, struct buffer *text)
{
    const int error = read_whole(kept_file_path(file), text);
    return error < 0 ? error : buffer_append(text, "", 1);
}
