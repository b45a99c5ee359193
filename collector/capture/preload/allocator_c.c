/* The C library's allocation functions; its reallocarray and strdup call these. Only a look-up that
 * failed would allocate. That happens if the C library comes before us, and then no call reaches
 * these wrappers. */
#include "collector/base/libc.h"
#include "collector/capture/preload/allocator.h"
#include "collector/capture/preload/allocator_libraries.h"

#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>

// clang-format off
#ifdef __GLIBC__
#define GLIBC_FUNCTIONS(X) X(pvalloc, NULL)
#else
#define GLIBC_FUNCTIONS(X)
#endif

#define FUNCTIONS(X)                                                                               \
    X(malloc, NULL) X(free, NULL) X(calloc, NULL) X(realloc, NULL) X(aligned_alloc, NULL)          \
    X(memalign, NULL) X(posix_memalign, NULL) X(valloc, NULL) X(malloc_usable_size, NULL)          \
    GLIBC_FUNCTIONS(X)

NEXT_FUNCTIONS(FUNCTIONS)

WRAP_ALLOCATE(aligned_alloc, (size_t alignment, size_t size), (alignment, size), size)
WRAP_ALLOCATE(memalign, (size_t alignment, size_t size), (alignment, size), size)
WRAP_ALLOCATE(valloc, (size_t size), (size), size)
WRAP_POSIX_MEMALIGN(posix_memalign)
WRAP_REALLOCATE(realloc, (void *block, size_t size), (block, size))
WRAP_FREE(free, (void *block), (block))
#ifdef __GLIBC__
WRAP_ALLOCATE(pvalloc, (size_t size), (size), size)
#endif
// clang-format on

EXPORT void *calloc(size_t count, size_t size)
{
    if (IS_GLIBC && UNLIKELY(allocator_dlmopen_calls_left > 0))
        allocator_watch_dlmopen(size, __builtin_return_address(0));
    __typeof__(&calloc) const next = NEXT(calloc);
    const struct allocation before = allocation_begin();
    return allocation_end(before, next(count, size), count * size);
}

EXPORT size_t malloc_usable_size(void *block)
{
    return allocation_measured(block, NEXT(malloc_usable_size)(block));
}

/* For a block that malloc has already counted, in case the allocator goes on to count it again. */
static void *malloc_with_care(size_t size)
{
    pprofd_private_countdown.left_bytes += size;
    __typeof__(&malloc) const next = NEXT(malloc);
    const struct allocation before = allocation_begin();
    return allocation_end(before, next(size), size);
}

static void *(*_Atomic counted_malloc)(size_t size) = malloc_with_care;

/* The countdown has wrapped around, so no wrapper further in will sample the block. */
__attribute__((noinline)) static void *sampled_malloc(size_t size)
{
    void *const block = NEXT(malloc)(size);
    pprofd_private_sample_block((uintptr_t)block, size, __builtin_return_address(0));
    return block;
}

/* The most called of all, so it counts first, and can then jump to the allocator. */
EXPORT void *malloc(size_t size)
{
    if (heap_count(size))
        return sampled_malloc(size);
    return atomic_load_explicit(&counted_malloc, memory_order_relaxed)(size);
}

/* Few allocators build malloc on another function that we wrap. One call shows whether this does.
 */
__attribute__((constructor)) static void try_allocator(void)
{
    if (!NEXT(malloc))
        return;
    UNCOUNTED;
    NEXT(free)(NEXT(malloc)(1));
    if (heap_paused_and_idle() && !allocator_may_call_another())
        counted_malloc = NEXT(malloc);
}

uintptr_t allocator_next_malloc(void)
{
    return (uintptr_t)NEXT(malloc);
}

void *allocator_find(const char *name, void *fallback)
{
    UNCOUNTED;
    const int saved_errno = errno;
    void *const found = dlsym(RTLD_NEXT, name);
    if (!found) {
        /* The first call makes the message, and the second frees it. */
        (void)dlerror();
        (void)dlerror();
    }
    errno = saved_errno;
    return found ? found : fallback;
}

/* For library_prepare. It also shows the agent that this library is there. */
EXPORT void pprofd_private_heap_wrappers(void);
void pprofd_private_heap_wrappers(void)
{
    find_next();
    allocator_find_cxx();
    if (IS_GLIBC)
        allocator_find_dlmopen();
    allocator_find_extensions();
    allocator_follow_startup();
}
