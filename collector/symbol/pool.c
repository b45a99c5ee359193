#include "collector/symbol/pool.h"

#include <string.h>

enum { BLOCK_BYTES = 256 * 1024 };

struct pool_block {
    struct pool_block *previous;
    size_t size;
    size_t used;
};

void *pool_allocate(struct pool *pool, size_t size)
{
    size = ROUND_UP(size, sizeof(uint64_t));
    if (!pool->block || size > pool->block->size - pool->block->used) {
        const size_t block_size = MAXIMUM(size + sizeof(struct pool_block), BLOCK_BYTES);
        struct pool_block *const block = pages_allocate(block_size);
        if (!block)
            return NULL;
        *block = (struct pool_block){pool->block, block_size, sizeof(*block)};
        pool->block = block;
    }
    void *const object = (char *)pool->block + pool->block->used;
    pool->block->used += size;
    pool->used_bytes += size;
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

size_t pool_bytes(const struct pool *pool)
{
    return whole_pages(pool->used_bytes) + word_map_bytes(&pool->strings);
}

void pool_free(struct pool *pool)
{
    while (pool->block) {
        struct pool_block *const block = pool->block;
        pool->block = block->previous;
        pages_free(block, block->size);
    }
    word_map_free(&pool->strings);
    pool->used_bytes = 0;
}
