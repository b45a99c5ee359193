/* Allocates in its constructor, before a preloaded profiler has started, and on request. */
#include <stdlib.h>

void *volatile library_block;

__attribute__((constructor)) static void allocate_early(void)
{
    library_block = malloc(64 << 20);
}

void *plugin_allocate(size_t size);
void *plugin_allocate(size_t size)
{
    library_block = malloc(size);
    return library_block;
}
