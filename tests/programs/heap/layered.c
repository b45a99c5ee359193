/* An allocator whose functions call one another by their public names. */
#include <malloc.h>
#include <stdint.h>
#include <string.h>

void *malloc(size_t size)
{
    return memalign(16, size);
}

void *calloc(size_t count, size_t size)
{
    void *const block = malloc(__builtin_mul_overflow(count, size, &size) ? SIZE_MAX : size);
    return block ? memset(block, 0, size) : NULL;
}
