/* The kernel would resolve an absolute link from our root, and openat2, which can be told not to,
 * is no call that a broker makes. So links are followed here, one name at a time. */
#include "collector/symbol/debug_root.h"

#include "collector/base/access.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

enum { LINKS_MAX = 40, NAMES_MAX = 256 };

static struct debug_roots roots;

void debug_roots_use(const struct debug_roots *given)
{
    roots = *given;
}

int debug_root_open(uint64_t serial)
{
    return roots.open && serial != 0 ? roots.open(roots.context, serial) : -ENOENT;
}

static bool fail(int error)
{
    errno = error;
    return false;
}

/* Replaces `rest`, which `after` points into, by the link's target and then `after`. */
static bool expand_link(int root, const char *link, const char *after, char rest[PATH_MAX])
{
    char target[PATH_MAX];
    CLEANUP(access_close) const int fd = access_open(root, link, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    const ssize_t size = fd < 0 ? -1 : roots.read_link(fd, target);
    if (size < 0)
        return false;
    const size_t after_size = strlen(after) + 1;
    if ((size_t)size + after_size > PATH_MAX)
        return fail(ENAMETOOLONG);
    memmove(rest + size, after, after_size);
    memcpy(rest, target, (size_t)size);
    return true;
}

bool debug_root_resolve(int root, const char *path, char resolved[PATH_MAX])
{
    char rest[PATH_MAX];
    (void)snprintf(rest, sizeof rest, "%s", path);
    size_t length = 0;
    unsigned links = 0, names = 0;
    for (const char *next = rest; *(next += strspn(next, "/"));) {
        const char *const name = next;
        const size_t size = strcspn(name, "/");
        next += size;
        if (size == 2 && memcmp(name, "..", 2) == 0)
            while (length > 0 && resolved[--length] != '/')
                continue;
        if (size <= 2 && memcmp(name, "..", size) == 0)
            continue;
        if (++names > NAMES_MAX || length + 1 + size >= PATH_MAX)
            return fail(ENAMETOOLONG);
        resolved[length] = '/';
        *(char *)mempcpy(resolved + length + 1, name, size) = '\0';
        struct stat status;
        if (access_stat(root, resolved + 1, &status, AT_SYMLINK_NOFOLLOW) < 0)
            return false;
        if (!S_ISLNK(status.st_mode)) {
            length += 1 + size;
            continue;
        }
        if (++links > LINKS_MAX)
            return fail(ELOOP);
        if (!expand_link(root, resolved + 1, next, rest))
            return false;
        next = rest;
        length = rest[0] == '/' ? 0 : length;
    }
    resolved[length] = '\0';
    return length > 0 || fail(EISDIR);
}

/* Reading this link asks no file system. */
const char *debug_root_inner_path(int proc, int root, const char *path)
{
    char link[32], outer[PATH_MAX];
    (void)snprintf(link, sizeof link, "thread-self/fd/%d", root);
    const ssize_t size = readlinkat(proc, link, outer, sizeof outer);
    return size > 1 && strncmp(path, outer, (size_t)size) == 0 && path[size] == '/' ? path + size
                                                                                    : path;
}
