#include "daemon/privilege/files.h"

#include "collector/base/access.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum { LINK_NAME_MAX = 32 };

static const char *link_name(int fd, char name[LINK_NAME_MAX])
{
    (void)snprintf(name, LINK_NAME_MAX, "self/fd/%d", fd);
    return name;
}

/* As the kernel has it, whatever links led there. Empty on failure. */
static void read_path(const struct targets *targets, int fd, char path[PATH_MAX])
{
    char name[LINK_NAME_MAX];
    const ssize_t size = readlinkat(targets->proc, link_name(fd, name), path, PATH_MAX - 1);
    path[MAXIMUM(size, 0)] = '\0';
}

/* Another mount of /proc may number the processes otherwise. */
static bool is_in_proc(const struct targets *targets, int fd)
{
    struct stat proc, file;
    return access_stat_file(targets->proc, &proc) == 0 && access_stat_file(fd, &file) == 0 &&
           proc.st_dev == file.st_dev;
}

int files_check_proc(struct targets *targets, int fd)
{
    static const char prefix[] = "/proc/";
    char path[PATH_MAX];
    read_path(targets, fd, path);
    if (!is_in_proc(targets, fd) || strncmp(path, prefix, strlen(prefix)) != 0)
        return -EACCES;
    const pid_t id = (pid_t)strtol(path + strlen(prefix), NULL, 10);
    return id > 0 ? targets_check(targets, id) : -EACCES;
}

/* Only the first bytes are looked at. A core dump is ELF too, and holds a process's secrets. */
static bool holds_code(int fd)
{
    Elf32_Ehdr header;
    return access_read_file(fd, &header, sizeof header, 0) == sizeof header &&
           memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 &&
           (header.e_type == ET_EXEC || header.e_type == ET_DYN || header.e_type == ET_REL);
}

static bool is_perf_map(const struct targets *targets, int fd)
{
    char path[PATH_MAX];
    read_path(targets, fd, path);
    return fnmatch("*/perf-[0-9]*.map", path, 0) == 0;
}

static bool is_kernel_symbols(const struct targets *targets, int fd)
{
    char path[PATH_MAX];
    read_path(targets, fd, path);
    return strcmp(path, "/proc/kallsyms") == 0;
}

static int reopen(const struct targets *targets, int place, int flags)
{
    char name[LINK_NAME_MAX];
    const int fd = access_open(targets->proc, link_name(place, name),
                               O_RDONLY | O_CLOEXEC | O_NOCTTY | (flags & (O_PATH | O_NONBLOCK)));
    return fd < 0 ? -errno : fd;
}

static int open_root(struct targets *targets, int directory, const char *path)
{
    const char *const slash = strrchr(path, '/');
    char copy[PATH_MAX];
    (void)snprintf(copy, sizeof copy, "%s", path);
    if (strcmp(slash ? slash + 1 : path, "root") != 0)
        return -EACCES;
    CLEANUP(access_close)
    const int process = access_open(directory, dirname(copy), O_PATH | O_CLOEXEC);
    const int error = process < 0 ? -errno : files_check_proc(targets, process);
    if (error < 0)
        return error;
    const int root = access_open(process, "root", O_PATH | O_DIRECTORY | O_CLOEXEC);
    return root < 0 ? -errno : root;
}

/* It is judged before it is opened, since merely opening a device can have effects. */
int files_open(struct targets *targets, int directory, const char *path, int flags)
{
    CLEANUP(access_close)
    const int place =
        access_open(directory, path, O_PATH | O_CLOEXEC | (flags & (O_NOFOLLOW | O_DIRECTORY)));
    struct stat status;
    if (place < 0 || access_stat_file(place, &status) < 0)
        return -errno;
    if ((flags & O_ACCMODE) != O_RDONLY || S_ISLNK(status.st_mode))
        return -EACCES;
    if (is_in_proc(targets, place)) {
        const int error = is_kernel_symbols(targets, place) ? 0 : files_check_proc(targets, place);
        return error < 0 ? error : reopen(targets, place, flags);
    }
    if (S_ISDIR(status.st_mode) && flags & O_PATH)
        return open_root(targets, directory, path);
    if (!S_ISREG(status.st_mode))
        return -EACCES;
    CLEANUP(access_close) int fd = reopen(targets, place, O_NONBLOCK);
    return fd < 0 || holds_code(fd) || is_perf_map(targets, fd) ? take_fd(&fd) : -EACCES;
}
