/* The calls that only some allocators have: C23's sized frees, jemalloc's and tcmalloc's. Programs
 * test for these with weak references, and will find ours, so each has a fallback that works over
 * the standard functions. */
#include "collector/capture/preload/allocator.h"

#include <malloc.h>
#include <string.h>

/* The parts of jemalloc's flags that a program can observe. */
enum { LOG_ALIGNMENT_MASK = 0x3f, ZERO_FLAG = 0x40 };

#pragma GCC visibility push(default)
void free_sized(void *block, size_t size);
void free_aligned_sized(void *block, size_t alignment, size_t size);
void *mallocx(size_t size, int flags);
void *rallocx(void *block, size_t size, int flags);
size_t xallocx(void *block, size_t size, size_t extra, int flags);
size_t sallocx(const void *block, int flags);
size_t nallocx(size_t size, int flags);
void dallocx(void *block, int flags);
void sdallocx(void *block, size_t size, int flags);
void *tc_malloc(size_t size);
void *tc_calloc(size_t count, size_t size);
void *tc_realloc(void *block, size_t size);
void *tc_memalign(size_t alignment, size_t size);
int tc_posix_memalign(void **result, size_t alignment, size_t size);
void *tc_valloc(size_t size);
void *tc_pvalloc(size_t size);
size_t tc_malloc_size(void *block);
size_t tc_nallocx(size_t size, int flags);
void tc_free(void *block);
void tc_cfree(void *block);
void tc_free_sized(void *block, size_t size);
#pragma GCC visibility pop

static void *plain_mallocx(size_t size, int flags)
{
    void *const block = memalign((size_t)1 << (flags & LOG_ALIGNMENT_MASK), size);
    return block && flags & ZERO_FLAG ? memset(block, 0, malloc_usable_size(block)) : block;
}

static void *plain_rallocx(void *block, size_t size, int flags)
{
    void *const moved = plain_mallocx(size, flags);
    if (moved) {
        memcpy(moved, block, MINIMUM(malloc_usable_size(block), size));
        free(block);
    }
    return moved;
}

static size_t plain_nallocx(size_t size)
{
    return size;
}

static void *plain_pvalloc(size_t size)
{
    return valloc(MAXIMUM(size, ROUND_UP(MAXIMUM(size, 1), (size_t)getpagesize())));
}

/* Where a fallback takes fewer arguments, the calling convention lets it ignore the rest. */
// clang-format off
#define FUNCTIONS(X)                                                                               \
    X(free_sized, free) X(free_aligned_sized, free)                                                \
    X(mallocx, plain_mallocx) X(rallocx, plain_rallocx) X(xallocx, malloc_usable_size)             \
    X(sallocx, malloc_usable_size) X(dallocx, free) X(sdallocx, free)                              \
    X(tc_malloc, malloc) X(tc_calloc, calloc) X(tc_realloc, realloc) X(tc_memalign, memalign)      \
    X(tc_posix_memalign, posix_memalign) X(tc_free, free) X(tc_free_sized, free)                   \
    X(nallocx, plain_nallocx) X(tc_nallocx, plain_nallocx) X(tc_malloc_size, malloc_usable_size)   \
    X(tc_valloc, valloc) X(tc_pvalloc, plain_pvalloc) X(tc_cfree, free)

NEXT_FUNCTIONS(FUNCTIONS)

WRAP_FREE(free_sized, (void *block, size_t size), (block, size))
WRAP_FREE(free_aligned_sized, (void *block, size_t alignment, size_t size),
          (block, alignment, size))

WRAP_ALLOCATE(mallocx, (size_t size, int flags), (size, flags), size)
WRAP_REALLOCATE(rallocx, (void *block, size_t size, int flags), (block, size, flags))
WRAP_FREE(dallocx, (void *block, int flags), (block, flags))
WRAP_FREE(sdallocx, (void *block, size_t size, int flags), (block, size, flags))

WRAP_ALLOCATE(tc_malloc, (size_t size), (size), size)
WRAP_ALLOCATE(tc_calloc, (size_t count, size_t size), (count, size), count * size)
WRAP_ALLOCATE(tc_memalign, (size_t alignment, size_t size), (alignment, size), size)
WRAP_ALLOCATE(tc_valloc, (size_t size), (size), size)
WRAP_ALLOCATE(tc_pvalloc, (size_t size), (size), size)
WRAP_POSIX_MEMALIGN(tc_posix_memalign)
WRAP_REALLOCATE(tc_realloc, (void *block, size_t size), (block, size))
WRAP_FREE(tc_free, (void *block), (block))
WRAP_FREE(tc_cfree, (void *block), (block))
WRAP_FREE(tc_free_sized, (void *block, size_t size), (block, size))
// clang-format on

void allocator_find_extensions(void)
{
    find_next();
}

/* These four are wrapped only so that they agree with the fallbacks. A library that brings an
 * allocator along would otherwise ask it about blocks that came from another. */
size_t nallocx(size_t size, int flags)
{
    return NEXT(nallocx)(size, flags);
}

size_t tc_nallocx(size_t size, int flags)
{
    return NEXT(tc_nallocx)(size, flags);
}

size_t tc_malloc_size(void *block)
{
    return NEXT(tc_malloc_size)(block);
}

size_t sallocx(const void *block, int flags)
{
    return NEXT(sallocx)(block, flags);
}

/* Resizes in place, or leaves the block as it was. */
size_t xallocx(void *block, size_t size, size_t extra, int flags)
{
    const size_t old_size = NEXT(sallocx)(block, flags);
    const size_t new_size = NEXT(xallocx)(block, size, extra, flags);
    if (new_size != old_size) {
        allocation_forget(block);
        allocation_end(allocation_begin(), block, new_size);
    }
    return new_size;
}
