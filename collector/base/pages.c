#include "collector/base/pages.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>

enum { ARENA_BYTES = 32 << 20, PAGES_PER_WORD = 64 };

/* A bit for each page that is taken. A run lies within one word, so one exchange takes it, and no
 * lock can be left held in a forked child. Freeing releases and taking acquires. */
static _Atomic uint64_t taken[ARENA_BYTES / PAGE_BYTES_MIN / PAGES_PER_WORD];
static char *arena;

static size_t count_pages(size_t size)
{
    return ROUND_UP(size, (size_t)getpagesize()) / (size_t)getpagesize();
}

static uint64_t first_bits(size_t count)
{
    return UINT64_MAX >> (PAGES_PER_WORD - count);
}

/* The bits at which `count` clear ones begin. */
static uint64_t free_runs(uint64_t word, size_t count)
{
    uint64_t starts = ~word;
    for (size_t i = 1; i < count && starts != 0; i++)
        starts &= starts >> 1;
    return starts;
}

static void *take_from_arena(size_t size)
{
    const size_t page = (size_t)getpagesize();
    if (!arena || size == 0 || size > PAGES_PER_WORD * page)
        return NULL;
    const size_t count = count_pages(size);
    for (size_t i = 0; i < ARENA_BYTES / page / PAGES_PER_WORD; i++)
        for (uint64_t word = taken[i], starts; (starts = free_runs(word, count)) != 0;) {
            const unsigned first = (unsigned)__builtin_ctzll(starts);
            if (atomic_compare_exchange_weak(&taken[i], &word, word | first_bits(count) << first))
                return arena + (i * PAGES_PER_WORD + first) * page;
        }
    return NULL;
}

static bool is_in_arena(const void *pages)
{
    return arena && (uintptr_t)pages - (uintptr_t)arena < ARENA_BYTES;
}

static void give_to_arena(char *pages, size_t size)
{
    const size_t page = (size_t)getpagesize(), count = count_pages(size);
    const size_t first = (size_t)(pages - arena) / page;
    if (!pages_discard(pages, count * page))
        memset(pages, 0, count * page);
    taken[first / PAGES_PER_WORD] &= ~(first_bits(count) << first % PAGES_PER_WORD);
}

void pages_open_arena(void)
{
    if (!arena)
        arena = pages_allocate(ARENA_BYTES);
}

void *pages_allocate(size_t size)
{
    void *pages = take_from_arena(size);
    if (pages)
        return pages;
    pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE,
                 -1, 0);
    if (pages == MAP_FAILED)
        return NULL;
    /* One touched byte must not cost a huge page. */
    if (size >= 2 * MIB)
        madvise(pages, size, MADV_NOHUGEPAGE);
    return pages;
}

void *pages_grow(void *pages, size_t old_size, size_t size)
{
    if (!is_in_arena(pages)) {
        void *const moved = mremap(pages, old_size, size, MREMAP_MAYMOVE);
        return moved == MAP_FAILED ? NULL : moved;
    }
    void *const copy = pages_allocate(size);
    if (copy) {
        memcpy(copy, pages, old_size);
        give_to_arena(pages, old_size);
    }
    return copy;
}

void pages_free(void *pages, size_t size)
{
    if (is_in_arena(pages))
        give_to_arena(pages, size);
    else if (pages)
        munmap(pages, size);
}

void pages_populate(void *pages, size_t size)
{
    enum { POPULATE_WRITE = 23 }; /* of Linux 5.14, which older headers lack */
    madvise(pages, size, POPULATE_WRITE);
}

bool pages_discard(void *start, size_t size)
{
    const size_t page = (size_t)getpagesize();
    const size_t skipped = ROUND_UP((uintptr_t)start, page) - (uintptr_t)start;
    return size < skipped + page ||
           madvise((char *)start + skipped, (size - skipped) / page * page, MADV_DONTNEED) == 0;
}
