/* Lets a thread work for a length of its own CPU time, and still be sampled.
 *
 * Reading a CPU clock lets the scheduler end a time slice between two of the kernel's ticks. On a
 * busy machine, a thread that reads it often can go for hundreds of milliseconds without running at
 * a tick, which is when timers fire. So this reads it only once the time can have run out. */
#pragma once

#include <stdbool.h>
#include <time.h>

struct cpu_time {
    double began, length, used; /* `used` is as of the last reading */
    double earliest_end;        /* on the monotonic clock */
};

static inline double cpu_time_read(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static inline struct cpu_time cpu_time_begin(double seconds)
{
    const double earliest_end = cpu_time_read(CLOCK_MONOTONIC) + seconds;
    return (struct cpu_time){cpu_time_read(CLOCK_THREAD_CPUTIME_ID), seconds, 0, earliest_end};
}

static inline bool cpu_time_is_left(struct cpu_time *time)
{
    const double now = cpu_time_read(CLOCK_MONOTONIC);
    if (now < time->earliest_end)
        return true;
    time->used = cpu_time_read(CLOCK_THREAD_CPUTIME_ID) - time->began;
    time->earliest_end = now + time->length - time->used;
    return time->used < time->length;
}
