#include "collector/symbol/word_map.h"

#include <errno.h>

enum { FIRST_CAPACITY = 256 };

struct word_map_slot {
    uint64_t key;
    uint64_t value;
};

static struct word_map_slot *slot_for(const struct word_map *map, uint64_t key)
{
    size_t index = hash_word(key) & (map->capacity - 1);
    while (map->slots[index].value && map->slots[index].key != key)
        index = (index + 1) & (map->capacity - 1);
    return &map->slots[index];
}

static int grow(struct word_map *map)
{
    struct word_map larger = {.capacity = MAXIMUM(2 * map->capacity, FIRST_CAPACITY),
                              .count = map->count,
                              .budget = map->budget};
    larger.slots = budget_allocate(map->budget, larger.capacity * sizeof *larger.slots);
    if (!larger.slots)
        return -ENOMEM;
    for (size_t i = 0; i < map->capacity; i++)
        if (map->slots[i].value)
            *slot_for(&larger, map->slots[i].key) = map->slots[i];
    word_map_free(map);
    *map = larger;
    return 0;
}

uint64_t word_map_get(const struct word_map *map, uint64_t key)
{
    return map->slots ? slot_for(map, key)->value : 0;
}

int word_map_set(struct word_map *map, uint64_t key, uint64_t value)
{
    if (map->count >= map->capacity / 4 * 3 && grow(map) < 0)
        return -ENOMEM;
    struct word_map_slot *const slot = slot_for(map, key);
    map->count += !slot->value;
    *slot = (struct word_map_slot){key, value};
    return 0;
}

void word_map_free(struct word_map *map)
{
    budget_free(map->budget, map->slots, map->capacity * sizeof *map->slots);
    *map = (struct word_map){.budget = map->budget};
}
