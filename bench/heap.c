/* Times a small malloc and free, with a million blocks live. Prints nanoseconds of CPU a pair.
 *
 *     heap PATTERN PAIRS THREADS
 *
 * "hot" frees each block at once, which is the allocator's fastest path. "replace" frees a random
 * one of the live blocks for each that it allocates. */
#include "bench/measure.h"

#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { LIVE_BLOCKS = 1 << 20, BLOCK_BYTES = 64, ROUNDS = 40 };

static long pairs, thread_count;
static int replaces;

static void run_round(void **blocks, uint32_t count, uint32_t *random)
{
    for (long i = 0; !replaces && i < pairs / ROUNDS; i++) {
        void *const block = malloc(BLOCK_BYTES);
        __asm__ volatile("" : : "r"(block) : "memory");
        free(block);
    }
    for (long i = 0; replaces && i < pairs / ROUNDS; i++) {
        *random = *random * 1664525 + 1013904223;
        void **const block = &blocks[(uint64_t)*random * count >> 32];
        free(*block);
        *block = malloc(BLOCK_BYTES);
    }
}

/* Each round is long enough to hold many samples, and the fastest is the least disturbed. */
static void *measure(void *result)
{
    const uint32_t count = (uint32_t)(LIVE_BLOCKS / thread_count);
    void **const blocks = calloc(count, sizeof *blocks);
    for (uint32_t i = 0; i < count; i++)
        blocks[i] = malloc(BLOCK_BYTES);
    double best_ns = 1e18;
    uint32_t random = 1;
    for (int round = 0; round < ROUNDS; round++) {
        const double start_ns = clock_now_ns(CLOCK_THREAD_CPUTIME_ID);
        run_round(blocks, count, &random);
        const double spent_ns = clock_now_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
        best_ns = spent_ns < best_ns ? spent_ns : best_ns;
    }
    *(double *)result = best_ns * ROUNDS / (double)pairs;
    return blocks;
}

int main(int argc, char **argv)
{
    if (argc != 4 || (thread_count = atol(argv[3])) < 1 || thread_count > MEASURING_THREADS_MAX)
        return 2;
    replaces = strcmp(argv[1], "replace") == 0;
    pairs = atol(argv[2]);
    print_mean_over_threads(measure, thread_count);
    return 0;
}
