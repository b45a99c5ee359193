/* An allocator for one thread, which carves small blocks from large ones of the C library's and
 * leaves the rest to it. Small blocks are never freed. */
#include <stdlib.h>

enum { SMALL = 64, POOL_BYTES = 16 << 20 };

void *__libc_malloc(size_t size);
void __libc_free(void *block);

static char *pool, *unused;

__attribute__((noinline)) static void *carve(void)
{
    if (!pool)
        pool = unused = __libc_malloc(POOL_BYTES);
    return (unused += SMALL) - SMALL;
}

void *malloc(size_t size)
{
    return size == SMALL ? carve() : __libc_malloc(size);
}

void free(void *block)
{
    if (!pool || (char *)block < pool || (char *)block >= unused)
        __libc_free(block);
}
