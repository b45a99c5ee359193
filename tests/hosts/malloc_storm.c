/* Four threads allocate, grow and free blocks of all sizes, so they nearly
 * always hold an allocator lock. Every block must keep its contents. */
#include "tests/hosts/host.h"

enum { SLOTS = 512 };

NOINLINE void *malloc_storm_work(void *arg)
{
    unsigned seed = (uintptr_t)arg;
    unsigned char *blocks[SLOTS] = {0};
    while (running()) {
        for (int i = 0; i < SLOTS; i++) {
            unsigned char tag = i;
            CHECK(!blocks[i] || blocks[i][0] == tag, "block %d was overwritten", i);
            size_t size = 1 + rand_r(&seed) % (i % 64 ? 8192 : 1 << 20);
            if (rand_r(&seed) % 4) {
                free(blocks[i]);
                blocks[i] = NULL;
            }
            blocks[i] = realloc(blocks[i], size);
            CHECK(blocks[i], "cannot allocate %zu bytes", size);
            blocks[i][0] = blocks[i][size - 1] = tag;
        }
        spin(5);
    }
    for (int i = 0; i < SLOTS; i++)
        free(blocks[i]);
    return NULL;
}

int main(int argc, char **argv)
{
    start(argc, argv);
    run_threads(4, malloc_storm_work);
    return ok();
}
