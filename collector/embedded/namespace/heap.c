/* A slab is a mapping that holds cells of one size, and a cell holds a header and a block. A large
 * block has a slab to itself. */
#include "collector/embedded/namespace/heap.h"

#include "collector/base/buffer.h"
#include "collector/base/clock.h"
#include "collector/base/lock.h"

#include <stdalign.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/queue.h>

enum {
    ALIGNMENT = 16, /* the classes depend on it */
    SLAB_BYTES = BY_WORD_SIZE(128 << 10, 32 << 10),
    SMALL_CELL_BYTES_MAX = 16 << 10,
    CLASSES_PER_DOUBLING = 4,
    CLASS_COUNT = 36, /* one more than the class of SMALL_CELL_BYTES_MAX */
    RELEASE_WAIT_NS = MILLISECOND_NS,
};

_Static_assert(ALIGNMENT >= alignof(max_align_t), "a block can hold any type");

struct slab {
    alignas(ALIGNMENT) LIST_ENTRY(slab) link;
    size_t cell_bytes;
    size_t cells_used;
    void *free_cells; /* each begins with a pointer to the next */
    char *untouched;  /* the first cell that has never been used */
    uint32_t generation;
};

/* Just before each block. */
struct header {
    alignas(ALIGNMENT) struct slab *slab;
    char *cell;
};

LIST_HEAD(slab_list, slab);

static struct {
    struct lock lock;
    struct slab_list with_room[CLASS_COUNT];
    struct slab_list empty;
    uint32_t generation; /* slabs of an earlier one have been abandoned */
} heap;

/* The distance between the sizes of cells, which grows with them. */
static size_t step_near(size_t bytes)
{
    const size_t power_below = (size_t)1 << (63 - __builtin_clzll(bytes - 1));
    return MAXIMUM(power_below / CLASSES_PER_DOUBLING, (size_t)ALIGNMENT);
}

static struct slab_list *class_of(size_t cell_bytes)
{
    const size_t step = step_near(cell_bytes);
    const size_t doublings = (size_t)__builtin_ctzll(step / ALIGNMENT);
    return &heap.with_room[doublings * CLASSES_PER_DOUBLING + cell_bytes / step - 1];
}

static bool is_large(size_t cell_bytes)
{
    return cell_bytes > SMALL_CELL_BYTES_MAX;
}

static bool is_full(const struct slab *slab)
{
    return slab->cells_used == (SLAB_BYTES - sizeof *slab) / slab->cell_bytes;
}

static struct header *header_of(const void *block)
{
    return (struct header *)block - 1;
}

static void *place_block(struct slab *slab, char *cell, size_t alignment)
{
    void *const block = (void *)ROUND_UP((uintptr_t)cell + sizeof(struct header), alignment);
    *header_of(block) = (struct header){.slab = slab, .cell = cell};
    return block;
}

static struct slab *slab_with_room(size_t cell_bytes)
{
    struct slab *slab = LIST_FIRST(class_of(cell_bytes));
    if (slab)
        return slab;
    slab = LIST_FIRST(&heap.empty);
    if (slab)
        LIST_REMOVE(slab, link);
    else if (!(slab = pages_allocate(SLAB_BYTES)))
        return NULL;
    *slab = (struct slab){
        .cell_bytes = cell_bytes, .untouched = (char *)(slab + 1), .generation = heap.generation};
    LIST_INSERT_HEAD(class_of(cell_bytes), slab, link);
    return slab;
}

static char *take_cell(struct slab *slab)
{
    char *const cell = slab->free_cells ? slab->free_cells : slab->untouched;
    if (slab->free_cells)
        slab->free_cells = *(void **)slab->free_cells;
    else
        slab->untouched += slab->cell_bytes;
    slab->cells_used++;
    if (is_full(slab))
        LIST_REMOVE(slab, link);
    return cell;
}

static void return_cell(struct slab *slab, void *cell)
{
    if (!is_full(slab))
        LIST_REMOVE(slab, link);
    *(void **)cell = slab->free_cells;
    slab->free_cells = cell;
    struct slab_list *const list = --slab->cells_used ? class_of(slab->cell_bytes) : &heap.empty;
    LIST_INSERT_HEAD(list, slab, link);
}

/* Takes a new mapping, which may be null or MAP_FAILED. */
static void *place_large_block(struct slab *slab, size_t cell_bytes, size_t alignment)
{
    if (!slab || slab == MAP_FAILED)
        return NULL;
    slab->cell_bytes = cell_bytes;
    return place_block(slab, (char *)(slab + 1), alignment);
}

void *private_heap_allocate(size_t size, size_t alignment)
{
    if (size > SIZE_MAX / 4 || alignment > SIZE_MAX / 4)
        return NULL;
    alignment = MAXIMUM(alignment, (size_t)ALIGNMENT);
    const size_t needed = sizeof(struct header) + alignment - ALIGNMENT + size;
    if (is_large(needed))
        return place_large_block(pages_allocate(sizeof(struct slab) + needed), needed, alignment);
    lock_take(&heap.lock);
    struct slab *const slab = slab_with_room(ROUND_UP(needed, step_near(needed)));
    void *const block = slab ? place_block(slab, take_cell(slab), alignment) : NULL;
    lock_release(&heap.lock);
    return block;
}

void *private_heap_allocate_zeroed(size_t size)
{
    void *const block = private_heap_allocate(size, ALIGNMENT);
    if (block && !is_large(header_of(block)->slab->cell_bytes))
        memset(block, 0, size);
    return block;
}

size_t private_heap_usable_size(const void *block)
{
    if (!block)
        return 0;
    const struct header *const header = header_of(block);
    return (size_t)(header->cell + header->slab->cell_bytes - (const char *)block);
}

/* Whether the kernel can resize the block, which saves holding two copies of it. */
static bool can_remap(const struct header *header, size_t size)
{
    return is_large(header->slab->cell_bytes) && header->cell == (const char *)header &&
           is_large(size) && size <= SIZE_MAX / 4;
}

void *private_heap_resize(void *block, size_t size)
{
    if (block && can_remap(header_of(block), size)) {
        struct slab *const slab = header_of(block)->slab;
        const size_t cell_bytes = sizeof(struct header) + size;
        return place_large_block(mremap(slab, sizeof *slab + slab->cell_bytes,
                                        sizeof *slab + cell_bytes, MREMAP_MAYMOVE),
                                 cell_bytes, ALIGNMENT);
    }
    const size_t usable = private_heap_usable_size(block);
    if (block && size <= usable && size >= usable / 2)
        return block;
    void *const moved = private_heap_allocate(size, ALIGNMENT);
    if (moved && block) {
        memcpy(moved, block, MINIMUM(size, usable));
        private_heap_release(block);
    }
    return moved;
}

void private_heap_release(void *block)
{
    if (!block)
        return;
    const struct header header = *header_of(block);
    if (is_large(header.slab->cell_bytes)) {
        pages_free(header.slab, sizeof *header.slab + header.slab->cell_bytes);
        return;
    }
    /* In a forked child the holder may be gone for good, and then the block is left. */
    if (!lock_take_within(&heap.lock, RELEASE_WAIT_NS))
        return;
    if (header.slab->generation == heap.generation)
        return_cell(header.slab, header.cell);
    lock_release(&heap.lock);
}

void private_heap_trim(void)
{
    lock_take(&heap.lock);
    for (struct slab *slab; (slab = LIST_FIRST(&heap.empty));) {
        LIST_REMOVE(slab, link);
        pages_free(slab, SLAB_BYTES);
    }
    lock_release(&heap.lock);
}

void private_heap_recover(void)
{
    if (!lock_try(&heap.lock)) {
        memset(heap.with_room, 0, sizeof heap.with_room);
        LIST_INIT(&heap.empty);
        heap.generation++;
    }
    lock_release_tried(&heap.lock);
}
