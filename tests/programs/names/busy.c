/* A library for loader.c, which spends BUSY_MS of CPU time in an inlined function. */
#include <time.h>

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
    for (const clock_t start = clock(); clock() - start < BUSY_MS * (CLOCKS_PER_SEC / 1000);)
        inlined_work();
}
