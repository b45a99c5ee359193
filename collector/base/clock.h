/* Times and durations are signed nanoseconds. */
#pragma once

#include <stdint.h>
#include <sys/types.h>
#include <time.h>

#define MICROSECOND_NS INT64_C(1000)
#define MILLISECOND_NS INT64_C(1000000)
#define SECOND_NS INT64_C(1000000000)

static inline int64_t timespec_ns(struct timespec time)
{
    return time.tv_sec * SECOND_NS + time.tv_nsec;
}

static inline struct timespec timespec_from_ns(int64_t ns)
{
    return (struct timespec){.tv_sec = ns / SECOND_NS, .tv_nsec = ns % SECOND_NS};
}

/* -1 if the clock cannot be read, as when its thread has ended. */
static inline int64_t clock_ns(clockid_t clock)
{
    struct timespec time;
    return clock_gettime(clock, &time) == 0 ? timespec_ns(time) : -1;
}

enum process_clock { CLOCK_TICKS, CLOCK_USER_TICKS, CLOCK_EXACT, CLOCK_KIND_BITS };

/* The kernel's name for a CPU clock of any process. The C library can name only the exact one. */
static inline clockid_t process_cpu_clock(pid_t pid, enum process_clock kind)
{
    return (clockid_t)(~(uint32_t)pid << CLOCK_KIND_BITS | kind);
}

/* How often the kernel looks at CPU timers. */
static inline int kernel_tick_hz(void)
{
    struct timespec tick = {.tv_sec = 1};
    clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
    return (int)((SECOND_NS + timespec_ns(tick) / 2) / timespec_ns(tick));
}

static inline int64_t monotonic_ns(void)
{
    return clock_ns(CLOCK_MONOTONIC);
}
