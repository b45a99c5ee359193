/* For bypass.c. It allocates in every usual way, and through library.c, on which it depends. */
#include <cstdlib>
#include <malloc.h>
#include <new>

enum { FORM = 1024 };

extern "C" void *plugin_allocate(size_t size);

static void *(*volatile allocate)(size_t) = malloc;
static void (*volatile saved_free)(void *);
static void *volatile blocks[8];
static char *volatile array;
static void *volatile aligned;

__attribute__((constructor)) static void save_free()
{
    saved_free = free;
}

extern "C" long plugin_keep()
{
    void *block = nullptr;
    blocks[0] = malloc(FORM);
    blocks[1] = calloc(2, FORM / 2);
    blocks[2] = realloc(blocks[2] = malloc(8), FORM);
    blocks[3] = aligned_alloc(64, FORM);
    blocks[4] = posix_memalign(&block, 256, FORM) == 0 ? block : nullptr;
    blocks[5] = allocate(FORM);
    blocks[6] = plugin_allocate(FORM);
    blocks[7] = valloc(FORM);
    array = new char[FORM];
    aligned = operator new(FORM, std::align_val_t(256));
    return 10;
}

extern "C" long plugin_release()
{
    for (int i = 0; i < 8; i++)
        (i % 2 ? free : saved_free)(blocks[i]);
    delete[] array;
    operator delete(aligned, std::align_val_t(256));
    return 0;
}

/* Allocators round this size differently. */
extern "C" long plugin_identify()
{
    void *const block = malloc(5000);
    const size_t size = malloc_usable_size(block);
    free(block);
    return (long)size / 64;
}

extern "C" long plugin_free(void *block)
{
    free(block);
    return 0;
}

extern "C" long plugin_delete(void *block)
{
    operator delete(block);
    return 0;
}
