/* A library for loader.c, which spends BUSY_MS of CPU time in an inlined function. */
#include "tests/programs/cpu_time.h"

#ifndef BUSY_MS
#define BUSY_MS 300
#endif

static inline __attribute__((always_inline)) void inlined_work(void)
{
    for (volatile int i = 0; i < 200000; i++)
        continue;
}

void busy(void)
{
    for (struct cpu_time time = cpu_time_begin(BUSY_MS / 1e3); cpu_time_is_left(&time);)
        inlined_work();
}
