/* A hash table from a word to a word that is never zero. A zeroed map is empty. */
#pragma once

#include "collector/symbol/budget.h"

struct word_map {
    struct word_map_slot *slots;
    size_t capacity;
    size_t count;
    struct budget *budget; /* kept when it is freed */
};

/* 0 when the key is absent. */
uint64_t word_map_get(const struct word_map *map, uint64_t key);
int word_map_set(struct word_map *map, uint64_t key, uint64_t value);
void word_map_free(struct word_map *map);

static inline void *word_map_get_pointer(const struct word_map *map, uint64_t key)
{
    return (void *)(uintptr_t)word_map_get(map, key); // NOLINT(performance-no-int-to-ptr)
}
