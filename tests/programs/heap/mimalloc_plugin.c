/* For bypass.c. It allocates with mimalloc's own functions. */
#include <mimalloc.h>
#include <stdint.h>
#include <string.h>

enum { FORM = 1024, SMALL = 24, LARGE = 1 << 20 };

long plugin_keep(void);
long plugin_release(void);

static void *blocks[16];
static mi_heap_t *destroyed, *deleted;

long plugin_keep(void)
{
    static char text[FORM];
    memset(text, 'x', FORM - 1);
    destroyed = mi_heap_new();
    deleted = mi_heap_new();
    void **next = blocks;
    *next++ = mi_malloc(FORM);
    *next++ = mi_zalloc(FORM);
    *next++ = mi_calloc(4, FORM / 4);
    *next++ = mi_malloc_small(FORM);
    *next++ = mi_malloc_aligned(FORM, 4096);
    *next++ = mi_realloc(mi_malloc(SMALL), FORM);
    *next++ = mi_realloc_aligned(mi_malloc(SMALL), FORM, 8192);
    *next++ = mi_recalloc(mi_zalloc(SMALL), 2, FORM / 2);
    *next++ = mi_strdup(text);
    *next++ = mi_new(FORM);
    *next++ = mi_memalign(64, FORM);
    *next++ = mi_heap_recalloc_aligned_at(deleted, NULL, 2, FORM / 2, 256, 16);
    *next = mi_malloc(SMALL);
    const int error = mi_reallocarr(next, 2, FORM / 2) | mi_posix_memalign(next + 1, 128, FORM);
    next += 2;
    /* The first of these frees its block when it fails, and the second leaves it. */
    const volatile size_t huge = SIZE_MAX / 2;
    *next = mi_malloc(FORM);
    const bool failed = !mi_reallocf(mi_malloc(SMALL), huge) && !mi_reallocn(*next++, huge, 4);
    /* The heap's end frees these. Its pages are small and large, and some blocks are inside them.
     */
    const bool filled = mi_heap_malloc(destroyed, FORM) && mi_heap_malloc(destroyed, LARGE) &&
                        mi_heap_malloc_aligned_at(destroyed, FORM, 4096, 64);
    const bool is_aligned = ((uintptr_t)blocks[11] + 16) % 256 == 0;
    return error == 0 && failed && filled && is_aligned ? (next - blocks + 2) * FORM + LARGE : -1;
}

long plugin_release(void)
{
    mi_heap_destroy(destroyed);
    mi_heap_delete(deleted);
    mi_free_aligned(blocks[4], 4096);
    blocks[4] = NULL;
    mi_free_size(blocks[0], FORM);
    for (size_t i = 1; i < sizeof blocks / sizeof *blocks; i++)
        mi_free(blocks[i]);
    return 0;
}
