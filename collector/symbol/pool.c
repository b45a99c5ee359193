#include "collector/symbol/pool.h"

#include <string.h>

enum { FIRST_BLOCK_BYTES = 16 << 10, BLOCK_BYTES_MAX = 128 << 10 };

struct pool_block {
    _Alignas(uint64_t) struct pool_block *previous; /* as the objects after it must be */
    size_t size;
    size_t used;
};

void *pool_allocate(struct pool *pool, size_t size)
{
    size = ROUND_UP(size, sizeof(uint64_t));
    if (!pool->block || size > pool->block->size - pool->block->used) {
        const size_t usual =
            pool->block ? MINIMUM(2 * pool->block->size, BLOCK_BYTES_MAX) : FIRST_BLOCK_BYTES;
        const size_t block_size = MAXIMUM(size + sizeof(struct pool_block), usual);
        struct pool_block *const block = budget_allocate(pool->budget, block_size);
        if (!block)
            return NULL;
        *block = (struct pool_block){pool->block, block_size, sizeof(*block)};
        pool->block = block;
    }
    void *const object = (char *)pool->block + pool->block->used;
    pool->block->used += size;
    return object;
}

const char *pool_string(struct pool *pool, const char *text)
{
    const size_t length = strlen(text);
    const uint64_t hash = hash_bytes(text, length);
    const char *const known = word_map_get_pointer(&pool->strings, hash);
    if (known && strcmp(known, text) == 0)
        return known;
    char *const copy = pool_allocate(pool, length + 1);
    if (!copy)
        return NULL;
    /* A failure, like a collision, only costs a second copy later. */
    word_map_set(&pool->strings, hash, (uintptr_t)copy);
    return memcpy(copy, text, length + 1);
}

void pool_free(struct pool *pool)
{
    while (pool->block) {
        struct pool_block *const block = pool->block;
        pool->block = block->previous;
        budget_free(pool->budget, block, block->size);
    }
    word_map_free(&pool->strings);
}
