#pragma once

#include "tests/hosts/host.h"

#include <sys/syscall.h>

/* Returns once a thread of this process is asleep in a system call with this number. */
static inline void await_sleep(pid_t tid, long number)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/self/task/%d/syscall", tid);
    for (;; usleep(1000)) {
        char text[32] = "";
        const int fd = open(path, O_RDONLY);
        CHECK(fd >= 0 && read(fd, text, sizeof text - 1) > 0, "%s: %m", path);
        close(fd);
        if (atol(text) == number)
            return;
    }
}
