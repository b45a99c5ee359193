#include "collector/symbol/debug_path.h"

#include "collector/base/access.h"
#include "collector/symbol/debug_root.h"
#include "collector/symbol/image.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

enum { READ_FLAGS = O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY };

static int failure(int otherwise)
{
    return errno == EMFILE || errno == ENFILE ? -EMFILE : errno == ENOMEM ? -ENOMEM : otherwise;
}

/* What to give a call whose directory is `root`. Null, with errno, if nothing is there. */
static const char *path_from(int root, const char *path, char resolved[PATH_MAX])
{
    if (root == AT_FDCWD)
        return path;
    return debug_root_resolve(root, path, resolved) ? resolved + 1 : NULL;
}

/* Merely opening a device or a FIFO has effects. So the file is first pinned with O_PATH, which has
 * none, and examined; then that very file is opened, whatever has become of its path. */
int debug_path_open(int proc, int root, const char *path)
{
    char resolved[PATH_MAX];
    path = path_from(root, path, resolved);
    CLEANUP(close_fd) const int pinned = path ? access_open(root, path, O_PATH | O_CLOEXEC) : -1;
    if (pinned < 0)
        return failure(-ENOENT);
    struct stat status;
    if (access_stat_file(pinned, &status) < 0 || !S_ISREG(status.st_mode) || status.st_size == 0)
        return -EACCES;
    char link[32];
    snprintf(link, sizeof link, "thread-self/fd/%d", pinned);
    int fd = access_open(proc, link, READ_FLAGS);
    /* There is no /proc, or only that of another pid namespace, or only a broker may read it. */
    if (fd < 0 && (errno == EBADF || errno == ENOENT || errno == EACCES))
        fd = access_open(root, path, READ_FLAGS);
    return fd >= 0 ? fd : failure(-EACCES);
}

uint64_t debug_path_stamp(int root, const char *path)
{
    char resolved[PATH_MAX];
    path = path_from(root, path, resolved);
    struct stat status;
    return path && access_stat(root, path, &status, 0) == 0
               ? hash_word(file_stamp(&status) + status.st_mode)
               : 0;
}

/* As realpath, whose calls nothing would bound. Reading the link asks no file system. */
static bool resolve(int proc, const char *path, char real[PATH_MAX])
{
    CLEANUP(close_fd) const int pinned = access_open(AT_FDCWD, path, O_PATH | O_CLOEXEC);
    if (pinned < 0)
        return false;
    char link[48];
    snprintf(link, sizeof link, "%sthread-self/fd/%d", proc < 0 ? "/proc/" : "", pinned);
    const ssize_t size = readlinkat(proc, link, real, PATH_MAX - 1);
    real[MAXIMUM(size, 0)] = '\0';
    return real[0] == '/';
}

bool debug_path_beside(int proc, int root, const char *path, const char *name,
                       char result[DEBUG_PATH_MAX])
{
    char real[PATH_MAX];
    const bool is_resolved =
        root == AT_FDCWD ? resolve(proc, path, real) : debug_root_resolve(root, path, real);
    const char *const base = is_resolved ? real : path, *const slash = strrchr(base, '/');
    const int kept = name[0] != '/' && slash ? (int)(slash + 1 - base) : 0;
    return snprintf(result, DEBUG_PATH_MAX, "%.*s%s", kept, base, name) < DEBUG_PATH_MAX;
}
