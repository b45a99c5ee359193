/* namespace.so is the first object in the private link namespace. As with a main program, its
 * definitions come before those of the C library there. It replaces what a second copy of that
 * library cannot do safely, and must itself call nothing but its imports. */
#include "collector/base/arch.h"
#include "collector/embedded/namespace/imports.h"

#include <errno.h>
#include <sys/mman.h>

struct namespace_imports pprofd_namespace_imports;
static const struct namespace_imports *const imports = &pprofd_namespace_imports;

static void *checked(void *block)
{
    if (!block)
        *imports->errno_location() = ENOMEM;
    return block;
}

#define ALLOCATOR __attribute__((used)) static

ALLOCATOR void *private_memalign(size_t alignment, size_t size)
{
    return checked(imports->allocate(size, alignment));
}

ALLOCATOR void *private_malloc(size_t size)
{
    return private_memalign(1, size);
}

ALLOCATOR void *private_aligned_alloc(size_t alignment, size_t size)
{
    return private_memalign(alignment, size);
}

ALLOCATOR int private_posix_memalign(void **block, size_t alignment, size_t size)
{
    void *const allocated = imports->allocate(size, alignment);
    if (!allocated)
        return ENOMEM;
    *block = allocated;
    return 0;
}

ALLOCATOR void *private_valloc(size_t size)
{
    return private_memalign(imports->page_size, size);
}

ALLOCATOR void *private_pvalloc(size_t size)
{
    /* A division could be a call of the compiler's library. */
    const size_t mask = imports->page_size - 1;
    return private_valloc(size > SIZE_MAX / 2 ? size : (size + mask) & ~mask);
}

ALLOCATOR void *private_calloc(size_t count, size_t size)
{
    size_t total;
    const bool overflows = __builtin_mul_overflow(count, size, &total);
    return checked(overflows ? NULL : imports->allocate_zeroed(total));
}

ALLOCATOR void *private_realloc(void *block, size_t size)
{
    if (!block || size > 0)
        return checked(imports->resize(block, size));
    imports->release(block);
    return NULL;
}

ALLOCATOR void private_free(void *block)
{
    imports->release(block);
}

ALLOCATOR size_t private_malloc_usable_size(void *block)
{
    return imports->usable_size(block);
}

ALLOCATOR int private_malloc_trim(size_t padding)
{
    (void)padding;
    imports->trim();
    return 1;
}

/* Valgrind takes over any function named malloc, and would report our blocks with the host's. It
 * passes over a symbol that has no type, which the dynamic linker binds like any other. */
#define EXPORT_UNTYPED(name)                                                                       \
    __asm__(".pushsection .text\n.balign 4\n.globl " #name                                         \
            "\n" ARCH_FUNCTION_ALIAS(#name, "private_" #name) "\n.popsection")

/* The set that the glibc manual lists under "Replacing malloc", and malloc_trim. */
EXPORT_UNTYPED(aligned_alloc);
EXPORT_UNTYPED(calloc);
EXPORT_UNTYPED(free);
EXPORT_UNTYPED(malloc);
EXPORT_UNTYPED(malloc_trim);
EXPORT_UNTYPED(malloc_usable_size);
EXPORT_UNTYPED(memalign);
EXPORT_UNTYPED(posix_memalign);
EXPORT_UNTYPED(pvalloc);
EXPORT_UNTYPED(realloc);
EXPORT_UNTYPED(valloc);

/* A thread has one array of values, but each C library would number its keys from zero. */

EXPORT int pthread_key_create(pthread_key_t *key, void (*destroy)(void *))
{
    return imports->key_create(key, destroy);
}

EXPORT int pthread_key_delete(pthread_key_t key)
{
    return imports->key_delete(key);
}

EXPORT void *pthread_getspecific(pthread_key_t key)
{
    return imports->key_get(key);
}

EXPORT int pthread_setspecific(pthread_key_t key, const void *value)
{
    return imports->key_set(key, value);
}

/* libunwind tries this once as it starts, for a purpose that we have no use for, and systemd's
 * usual filter for services kills a process that calls it. */
// NOLINTNEXTLINE(readability-non-const-parameter): the C library fixes the type.
EXPORT int mincore(void *start, size_t size, unsigned char *vector)
{
    (void)start, (void)size, (void)vector;
    *imports->errno_location() = ENOSYS;
    return -1;
}
