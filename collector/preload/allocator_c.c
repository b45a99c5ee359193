/* The C library's allocation functions. It defines every one, so looking them up cannot fail, and
 * only a failure would make dlsym allocate. Its reallocarray and strdup call these. */
#include "collector/preload/allocator.h"

#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>

// clang-format off
#define FUNCTIONS(X)                                                                               \
    X(malloc, NULL) X(free, NULL) X(calloc, NULL) X(realloc, NULL) X(aligned_alloc, NULL)          \
    X(memalign, NULL) X(posix_memalign, NULL) X(pvalloc, NULL) X(valloc, NULL)

NEXT_FUNCTIONS(FUNCTIONS)

WRAP_ALLOCATE(calloc, (size_t count, size_t size), (count, size), count * size)
WRAP_ALLOCATE(aligned_alloc, (size_t alignment, size_t size), (alignment, size), size)
WRAP_ALLOCATE(memalign, (size_t alignment, size_t size), (alignment, size), size)
WRAP_ALLOCATE(pvalloc, (size_t size), (size), size)
WRAP_ALLOCATE(valloc, (size_t size), (size), size)
WRAP_POSIX_MEMALIGN(posix_memalign)
WRAP_REALLOCATE(realloc, (void *block, size_t size), (block, size))
WRAP_ALLOCATE(malloc, (size_t size), (size), size)
WRAP_FREE(free, (void *block), (block))
// clang-format on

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

EXPORT void pprofd_private_heap_wrappers(void);
void pprofd_private_heap_wrappers(void)
{
}
