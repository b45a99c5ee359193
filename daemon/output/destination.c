#include "daemon/output/destination.h"

#include "collector/base/buffer.h"
#include "collector/base/clock.h"
#include "collector/base/explain.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

enum { TEMPORARY_NAME_MAX = 32, COPY_BYTES = 64 << 10 };

/* What a descriptor leads to is shared with whoever opened it, so it is added to, not replaced. */
static bool names_descriptor(const char *name)
{
    static const char *const prefixes[] = {"/dev/std", "/dev/fd/", "/proc/self/fd/"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return strcmp(name, "-") == 0;
}

static const char *last_part(const char *path)
{
    const char *const slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static int open_directory_of(const char *path)
{
    char copy[PATH_MAX];
    (void)snprintf(copy, sizeof copy, "%s", path);
    const int fd = open(dirname(copy), O_PATH | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

static int create_temporary(int directory, char name[TEMPORARY_NAME_MAX])
{
    (void)snprintf(name, TEMPORARY_NAME_MAX, ".pprofd-%016" PRIx64,
                   hash_word((uint64_t)monotonic_ns() ^ (uint64_t)getpid() << 40));
    const int fd = openat(directory, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, DEFFILEMODE);
    return fd < 0 ? -errno : fd;
}

/* A link is followed even if what it leads to is not there yet. */
static int resolve(const char *name, char path[PATH_MAX])
{
    char current[PATH_MAX], directory[PATH_MAX], target[PATH_MAX];
    (void)snprintf(current, sizeof current, "%s", name);
    for (int links = 0; links < _POSIX_SYMLOOP_MAX; links++) {
        if (*last_part(current) == '\0')
            return -EISDIR;
        (void)snprintf(target, sizeof target, "%s", current);
        if (!realpath(dirname(target), directory))
            return -errno;
        if (snprintf(path, PATH_MAX, "%s/%s", directory, last_part(current)) >= PATH_MAX)
            return -ENAMETOOLONG;
        const ssize_t size = readlink(path, target, sizeof target - 1);
        if (size < 0)
            return 0;
        target[size] = '\0';
        if (snprintf(current, sizeof current, "%s/%s", target[0] == '/' ? "" : directory, target) >=
            PATH_MAX)
            return -ENAMETOOLONG;
    }
    return -ELOOP;
}

static int prepare_renaming(struct destination *destination)
{
    int result = resolve(destination->name, destination->path);
    CLEANUP(close_fd) int directory = result < 0 ? result : open_directory_of(destination->path);
    char name[TEMPORARY_NAME_MAX];
    result = directory < 0 ? directory : create_temporary(directory, name);
    if (result < 0)
        return result;
    close(result);
    unlinkat(directory, name, 0);
    destination->directory = take_fd(&directory);
    return 0;
}

static int prepare(struct destination *destination)
{
    const char *const name = destination->name;
    const bool shared = names_descriptor(name);
    destination->existing =
        strcmp(name, "-") == 0
            ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)
            : open(name, O_WRONLY | O_CLOEXEC | O_NOCTTY | (shared ? O_APPEND : 0));
    if (destination->existing < 0)
        return errno == ENOENT && !shared ? prepare_renaming(destination) : -errno;
    struct stat status;
    if (!shared && fstat(destination->existing, &status) == 0 && S_ISREG(status.st_mode))
        prepare_renaming(destination);
    return 0;
}

int destination_open(struct destination *destination, const char *name, struct reason *why)
{
    *destination = (struct destination){.name = name, .directory = -1, .existing = -1};
    destination->content = memfd_create("pprofd-output", MFD_CLOEXEC);
    const int error = destination->content < 0 ? -errno : prepare(destination);
    if (error < 0)
        return explain_errno(why, error, "cannot write %s", name);
    if (isatty(destination->existing))
        return explain(why, -EINVAL, "a profile is not text: redirect the output, or name a file");
    return 0;
}

static int copy(int from, int to)
{
    char bytes[COPY_BYTES];
    ssize_t got;
    for (off_t offset = 0; (got = pread(from, bytes, sizeof bytes, offset)) > 0; offset += got) {
        const int error = buffer_write(&(struct buffer){.data = bytes, .size = (size_t)got}, to);
        if (error < 0)
            return error;
    }
    return got < 0 ? -errno : 0;
}

static int replace(const struct destination *destination, int directory)
{
    char name[TEMPORARY_NAME_MAX];
    CLEANUP(close_fd) const int fd = create_temporary(directory, name);
    if (fd < 0)
        return fd;
    struct stat before;
    if (fstat(destination->existing, &before) == 0) {
        (void)!fchown(fd, before.st_uid, before.st_gid);
        fchmod(fd, before.st_mode & ACCESSPERMS);
    }
    int error = copy(destination->content, fd);
    if (error == 0 &&
        (fsync(fd) < 0 || renameat(directory, name, directory, last_part(destination->path)) < 0))
        error = -errno;
    if (error < 0)
        unlinkat(directory, name, 0);
    return error;
}

static int write_in_place(const struct destination *destination)
{
    struct stat status;
    if (!names_descriptor(destination->name) && fstat(destination->existing, &status) == 0 &&
        S_ISREG(status.st_mode) && ftruncate(destination->existing, 0) < 0)
        return -errno;
    return copy(destination->content, destination->existing);
}

int destination_commit(const struct destination *destination, struct reason *why)
{
    int error = destination->directory < 0 ? -EPERM : replace(destination, destination->directory);
    /* A build may have removed the directory and made it again. */
    if (error == -ENOENT) {
        CLEANUP(close_fd) const int directory = open_directory_of(destination->path);
        error = directory < 0 ? directory : replace(destination, directory);
    }
    /* A mount point cannot be replaced, nor another user's file in a sticky directory. */
    if ((error == -EPERM || error == -EBUSY) && destination->existing >= 0)
        error = write_in_place(destination);
    return error < 0 ? explain_errno(why, error, "cannot write %s", destination->name) : 0;
}

void destination_close(struct destination *destination)
{
    close_fd(&destination->content);
    close_fd(&destination->directory);
    close_fd(&destination->existing);
    destination->content = destination->directory = destination->existing = -1;
}
