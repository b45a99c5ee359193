/* The name in /proc of one of the calling thread's descriptors. Safe in a signal handler. */
#pragma once

#include <stddef.h>

#define FD_DIRECTORY "/proc/thread-self/fd/"

enum { FD_PATH_MAX = sizeof FD_DIRECTORY + 10 };

static inline void fd_path(unsigned fd, char path[FD_PATH_MAX])
{
    size_t end = sizeof FD_DIRECTORY;
    for (unsigned rest = fd; rest >= 10; rest /= 10)
        end++;
    __builtin_memcpy(path, FD_DIRECTORY, sizeof FD_DIRECTORY);
    path[end] = '\0';
    for (unsigned rest = fd; end >= sizeof FD_DIRECTORY; rest /= 10)
        path[--end] = (char)('0' + rest % 10);
}
