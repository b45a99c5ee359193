/* A table of fixed size, in which a key has a few places and the one used longest ago makes way. */
#pragma once

#include "collector/base/common.h"

enum { CACHE_WAYS = 4 };

/* The first member of each entry. */
struct cache_tag {
    uint64_t key; /* 0 in an empty entry */
    uint64_t used;
};

/* The entry that has the key or, failing that, the one to replace. `clock` counts the uses. */
static inline void *cache_find(void *entries, size_t count, size_t entry_size, uint64_t key,
                               uint64_t *clock)
{
    uint8_t *const set =
        (uint8_t *)entries + hash_word(key) % (count / CACHE_WAYS) * CACHE_WAYS * entry_size;
    struct cache_tag *oldest = (struct cache_tag *)set;
    for (size_t i = 0; i < CACHE_WAYS; i++) {
        struct cache_tag *const tag = (struct cache_tag *)(set + i * entry_size);
        if (tag->key == key) {
            tag->used = ++*clock;
            return tag;
        }
        oldest = tag->used < oldest->used ? tag : oldest;
    }
    return oldest;
}

#define CACHE_FIND(array, key, clock)                                                              \
    cache_find(array, COUNT_OF(array), sizeof *(array), key, clock)
