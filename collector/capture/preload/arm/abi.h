/* See abi.h. */
#pragma once

#include <stdint.h>

#define OLDEST_VERSION "GLIBC_2.4"
#define SPAWN_VERSION "GLIBC_2.15"
#define CONDITION_VERSION "GLIBC_2.4"
#define SIZED(head, tail) head##j##tail
#define TIMED_SYMBOL(name) "__" #name "64"
#define HAS_TIME32 1
#define TICK_INTERRUPTS_WAITS 1

/* The struct timespec of a program that was built without _TIME_BITS=64. */
struct timespec32 {
    int32_t tv_sec;
    int32_t tv_nsec;
};

// clang-format off
#define WAIT_FUNCTIONS(X) \
    X(poll) X(__poll_chk) X(ppoll) X(__ppoll_chk) X(__ppoll64) X(pselect) X(__pselect64) \
    X(epoll_wait) X(epoll_pwait) X(sigsuspend) X(select) X(__select64) X(nanosleep) \
    X(__nanosleep64) X(clock_nanosleep) X(__clock_nanosleep_time64) X(thrd_sleep) \
    X(__thrd_sleep64) X(usleep) X(sleep) X(pause) X(sem_timedwait) X(__sem_timedwait64) \
    X(sem_clockwait) X(__sem_clockwait64) X(semop) X(msgrcv) X(msgsnd)
// clang-format on
