/* A single-threaded program that replaces malloc with an allocator that has no
 * locks. It aborts if a signal handler or another thread enters it while in use. */
#include "tests/hosts/host.h"

#include <malloc.h>
#include <stdatomic.h>

/* Sits just before each block, which holds 1 << order bytes. */
struct header {
    struct header *next;
    size_t order;
};

static char arena[256 << 20];
static size_t used;
static struct header *free_lists[32];
static atomic_flag busy = ATOMIC_FLAG_INIT;

static void enter(void)
{
    if (atomic_flag_test_and_set(&busy)) {
        static const char why[] = "FAIL: the allocator was re-entered\n";
        ssize_t written = write(STDERR_FILENO, why, sizeof why - 1);
        (void)written;
        abort();
    }
    spin(1);
}

NOINLINE void *memalign(size_t alignment, size_t size)
{
    if (size > sizeof arena)
        return errno = ENOMEM, NULL;
    size_t order = 4, mask = alignment > 16 ? alignment - 1 : 15;
    while ((size_t)1 << order < size)
        order++;
    enter();
    struct header *header = free_lists[order];
    if (header && ((uintptr_t)(header + 1) & mask) == 0) {
        free_lists[order] = header->next;
    } else {
        uintptr_t block = ((uintptr_t)arena + used + sizeof(struct header) + mask) & ~mask;
        used = block + ((size_t)1 << order) - (uintptr_t)arena;
        CHECK(used <= sizeof arena, "the arena is exhausted");
        header = (struct header *)block - 1;
        header->order = order;
    }
    atomic_flag_clear(&busy);
    return header + 1;
}

NOINLINE void free(void *block)
{
    if (!block)
        return;
    CHECK((uintptr_t)block - (uintptr_t)arena < sizeof arena, "foreign block");
    struct header *header = (struct header *)block - 1;
    enter();
    header->next = free_lists[header->order];
    free_lists[header->order] = header;
    atomic_flag_clear(&busy);
}

NOINLINE size_t malloc_usable_size(void *block)
{
    return block ? (size_t)1 << ((struct header *)block - 1)->order : 0;
}
void *malloc(size_t size)
{
    return memalign(16, size);
}
void *aligned_alloc(size_t align, size_t size)
{
    return memalign(align, size);
}
int posix_memalign(void **out, size_t align, size_t size)
{
    return (*out = memalign(align, size)) ? 0 : ENOMEM;
}
void *calloc(size_t count, size_t size)
{
    if (__builtin_mul_overflow(count, size, &size))
        return errno = ENOMEM, NULL;
    void *block = memalign(16, size);
    return block ? memset(block, 0, size) : NULL;
}
void *realloc(void *old, size_t size)
{
    size_t have = malloc_usable_size(old);
    void *block = memalign(16, size);
    if (block && old)
        memcpy(block, old, have < size ? have : size);
    if (block)
        free(old);
    return block;
}

NOINLINE void own_allocator_work(void)
{
    void *volatile blocks[256];
    for (int i = 0; i < COUNT(blocks); i++)
        blocks[i] = malloc(1 + i * 16);
    for (int i = 0; i < COUNT(blocks); i++)
        free(blocks[i]);
    spin(20);
}

int main(int argc, char **argv)
{
    start(argc, argv);
    while (running())
        own_allocator_work();
    return ok();
}
