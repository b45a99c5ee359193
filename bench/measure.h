/* What the benchmark programs share. */
#pragma once

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))

static inline double clock_now_ns(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

static inline int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static inline double median(double *values, size_t count)
{
    qsort(values, count, sizeof *values, ascending);
    return values[count / 2];
}

/* What the calling thread's POSIX timer would deliver; plain SIGPROF when it has none. */
static inline siginfo_t profiler_signal(void)
{
    siginfo_t found = {.si_signo = SIGPROF, .si_code = SI_TIMER}, timer = found;
    FILE *const timers = fopen("/proc/self/timers", "r");
    char line[128];
    int tid;
    while (timers && fgets(line, sizeof line, timers)) {
        (void)sscanf(line, "ID: %d", &timer.si_timerid);
        (void)sscanf(line, "signal: %d/%p", &timer.si_signo, &timer.si_value.sival_ptr);
        if (sscanf(line, "notify: signal/tid.%d", &tid) == 1 && tid == gettid())
            found = timer;
    }
    if (timers)
        (void)fclose(timers);
    return found;
}

enum { MEASURING_THREADS_MAX = 16 };

/* Each thread stores a double through its argument. */
static inline void print_mean_over_threads(void *(*measure)(void *), long count)
{
    pthread_t threads[MEASURING_THREADS_MAX];
    double results[MEASURING_THREADS_MAX], total = 0;
    for (long i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, measure, &results[i]);
    for (long i = 0; i < count; i++) {
        pthread_join(threads[i], NULL);
        total += results[i];
    }
    printf("result %f\n", total / (double)count);
}

static inline void wait_for_a_line(void)
{
    for (char c = 0; c != '\n' && read(STDIN_FILENO, &c, 1) == 1;)
        continue;
}
