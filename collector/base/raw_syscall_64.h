/* The rest of raw_syscall.h, for the architectures whose words have 64 bits. */
#pragma once

#include <stdint.h>
#include <sys/stat.h>
#include <time.h>

enum { CALL_MMAP = SYS_mmap, CALL_FSTATAT = SYS_newfstatat, CALL_SLEEP = SYS_nanosleep };

typedef struct stat raw_stat;

static inline long syscall_widened(long number)
{
    return number;
}

static inline long raw_pread(int fd, void *bytes, size_t size, uint64_t offset)
{
    return raw_syscall(SYS_pread64, fd, (long)bytes, (long)size, (long)offset, 0, 0);
}

static inline void raw_sleep(const struct timespec *length)
{
    raw_syscall(CALL_SLEEP, (long)length, 0, 0, 0, 0, 0);
}
