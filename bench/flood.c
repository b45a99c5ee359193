/* Allocates without end, each time from a stack that it has never had before, and so much that
 * every allocation is sampled. Between them it computes, in a few stacks that do not change. */
#include "bench/measure.h"

#include <stdint.h>

enum { PATH_BITS = 40, BLOCK_BYTES = 8 << 20, STEPS = 20000 };

static volatile uint64_t sink;

/* The two calls have their own return addresses, so each path is a stack of its own. */
NOINLINE static void descend(int frames, uint64_t path)
{
    if (frames == 0) {
        void *const block = malloc(BLOCK_BYTES);
        __asm__ volatile("" : : "r"(block) : "memory");
        free(block);
    } else if (path >> (64 - frames) & 1) {
        descend(frames - 1, path);
        sink += 2;
    } else {
        descend(frames - 1, path);
        sink ^= 1;
    }
}

NOINLINE static void compute(void)
{
    for (int i = 0; i < STEPS; i++)
        sink += sink >> 3;
}

int main(void)
{
    for (uint64_t path = 1;; path = path * 6364136223846793005U + 1442695040888963407U) {
        descend(PATH_BITS, path);
        compute();
    }
}
