/* The root of a profiled process that sees other files than we do, as in a container. */
#pragma once

#include "collector/base/common.h"

#include <limits.h>

/* Any thread may call these. */
struct debug_roots {
    void *context;
    /* A new O_PATH descriptor for the root of a process that maps a module. Negative if it is our
     * own root, or cannot be had. */
    int (*open)(void *context, uint64_t serial);
    /* readlinkat, for an O_PATH descriptor of the link itself. It does not wait without a bound. */
    ssize_t (*read_link)(int link, char target[PATH_MAX]);
};

/* For the whole process. Call it before any thread looks up a name. */
void debug_roots_use(const struct debug_roots *roots);

/* As `open` above, and negative if no roots are in use. */
int debug_root_open(uint64_t serial);
/* The path with no symbolic link, "." or ".." left, as a process with that root would resolve it.
 * It starts with a slash, which stands for the root. False, with errno, if nothing is there. */
bool debug_root_resolve(int root, const char *path, char resolved[PATH_MAX]);
/* The kernel shows us a mapped file's path from beyond a root that chroot has set. This is the part
 * of it that lies inside. `proc` is /proc, or -1. */
const char *debug_root_inner_path(int proc, int root, const char *path);
