#include "proto/pprof_message.h"

#include "collector/base/explain.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#define READ_BYTES MIB

static int refuse_size(const char *name, struct reason *why)
{
    return explain(why, -EFBIG, "%.300s is over the limit of %zu MiB for a profile", name,
                   PPROF_FILE_BYTES_MAX / MIB);
}

int pprof_file_parse(const void *bytes, size_t size, const char *name, struct pprof_file *file,
                     struct reason *why)
{
    if (size > PPROF_FILE_BYTES_MAX)
        return refuse_size(name, why);
    CLEANUP(pprof_message_free) Pprofd__Profile *message = NULL;
    struct reason cause;
    int error = pprof_message_unpack(bytes, size, &message, &cause);
    if (error == 0)
        error = pprof_message_convert(message, file, &cause);
    if (error == -ENOMEM)
        return explain_errno(why, error, "cannot read %.300s", name);
    return error < 0 ? explain(why, error, "%.300s %s", name, cause.text) : 0;
}

/* Stops a little past the limit. */
static int read_all(int fd, struct buffer *bytes)
{
    while (bytes->size <= PPROF_FILE_BYTES_MAX) {
        void *const room = buffer_extend(bytes, READ_BYTES);
        if (!room)
            return -ENOMEM;
        const ssize_t size = TEMP_FAILURE_RETRY(read(fd, room, READ_BYTES));
        bytes->size -= READ_BYTES - (size_t)MAXIMUM(size, 0);
        if (size <= 0)
            return size < 0 ? -errno : 0;
    }
    return 0;
}

int pprof_file_read(const char *path, struct pprof_file *file, struct reason *why)
{
    CLEANUP(close_fd) const int fd = open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return explain_errno(why, -errno, "cannot open %.300s", path);
    if (status.st_size > (off_t)PPROF_FILE_BYTES_MAX)
        return refuse_size(path, why);
    CLEANUP(buffer_free) struct buffer bytes = {0};
    const int error = read_all(fd, &bytes);
    if (error < 0)
        return explain_errno(why, error, "cannot read %.300s", path);
    return pprof_file_parse(bytes.data, bytes.size, path, file, why);
}

void pprof_file_free(struct pprof_file *file)
{
    snapshot_free(&file->snapshot);
}
