/* See raw_syscall.h. */
#pragma once

#include <stdint.h>
#include <sys/stat.h>
#include <time.h>

enum {
    CALL_MMAP = SYS_mmap2,
    CALL_FSTATAT = SYS_fstatat64,
    CALL_SLEEP = SYS_clock_nanosleep_time64,
};

_Static_assert(sizeof(time_t) == sizeof(int64_t), "build with _TIME_BITS=64");

/* The kernel's struct stat64. */
typedef struct {
    uint64_t st_dev;
    uint32_t unused[2];
    uint32_t st_mode;
    uint32_t unread[19];
    uint64_t st_ino;
} raw_stat;

/* The number goes in r7, which the compiler will not lend if it is Thumb's frame pointer. */
static inline long raw_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    register long r0 __asm__("r0") = a;
    register long r1 __asm__("r1") = b;
    register long r2 __asm__("r2") = c;
    register long r3 __asm__("r3") = d;
    register long r4 __asm__("r4") = e;
    register long r5 __asm__("r5") = f;
    register long r6 __asm__("r6") = number;
    __asm__ volatile("mov ip, r7; mov r7, r6; svc #0; mov r7, ip"
                     : "+r"(r0)
                     : "r"(r1), "r"(r2), "r"(r3), "r"(r4), "r"(r5), "r"(r6)
                     : "ip", "memory");
    return r0;
}

static inline long syscall_widened(long number)
{
    switch (number) {
    case SYS_clock_gettime:
        return SYS_clock_gettime64;
    case SYS_clock_nanosleep:
        return SYS_clock_nanosleep_time64;
    case SYS_fcntl:
        return SYS_fcntl64;
    case SYS_futex:
        return SYS_futex_time64;
    case SYS_geteuid:
        return SYS_geteuid32;
    case SYS_getuid:
        return SYS_getuid32;
    case SYS_ppoll:
        return SYS_ppoll_time64;
    case SYS_rt_sigtimedwait:
        return SYS_rt_sigtimedwait_time64;
    case SYS_timer_gettime:
        return SYS_timer_gettime64;
    case SYS_timer_settime:
        return SYS_timer_settime64;
    default:
        return number;
    }
}

/* A 64-bit argument starts in an even register. */
static inline long raw_pread(int fd, void *bytes, size_t size, uint64_t offset)
{
    return raw_syscall(SYS_pread64, fd, (long)bytes, (long)size, 0, (long)offset,
                       (long)(offset >> 32));
}

static inline void raw_sleep(const struct timespec *length)
{
    raw_syscall(CALL_SLEEP, CLOCK_MONOTONIC, 0, (long)length, 0, 0, 0);
}
