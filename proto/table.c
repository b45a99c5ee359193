/* Open addressing over a dense list of entries. */
#include "proto/table.h"

#include <errno.h>
#include <string.h>

enum { FIRST_SLOTS = 1024 };

struct entry {
    uint32_t offset;
    uint32_t size;
    uint32_t hash;
};

/* A word at a time, since names are long and hash_bytes takes them byte by byte. */
static uint32_t hash_key(const char *key, size_t size)
{
    uint64_t hash = size;
    uint64_t word;
    for (; size >= sizeof word; key += sizeof word, size -= sizeof word) {
        memcpy(&word, key, sizeof word);
        hash = hash_word(hash ^ word);
    }
    return (uint32_t)(size > 0 ? hash_word(hash ^ hash_bytes(key, size)) : hash);
}

/* The slot that holds the key's number plus one, or the empty slot where it belongs. */
static uint32_t *find_slot(const struct table *table, const void *key, size_t size, uint32_t hash)
{
    const struct entry *const entries = table->entries.data;
    uint32_t *const slots = table->slots.data;
    const size_t mask = BUFFER_COUNT(&table->slots, uint32_t) - 1;
    for (size_t i = hash & mask;; i = (i + 1) & mask) {
        if (slots[i] == 0)
            return &slots[i];
        const struct entry *const entry = &entries[slots[i] - 1];
        if (entry->hash == hash && entry->size == size &&
            memcmp((const char *)table->keys.data + entry->offset, key, size) == 0)
            return &slots[i];
    }
}

static int grow(struct table *table)
{
    const size_t count = MAXIMUM(BUFFER_COUNT(&table->slots, uint32_t) * 4, FIRST_SLOTS);
    if (!buffer_extend(&table->slots, count * sizeof(uint32_t) - table->slots.size))
        return -ENOMEM;
    uint32_t *const slots = memset(table->slots.data, 0, table->slots.size);
    const struct entry *const entries = table->entries.data;
    for (uint32_t number = 0; number < table_count(table); number++) {
        size_t i = entries[number].hash & (count - 1);
        while (slots[i] != 0)
            i = (i + 1) & (count - 1);
        slots[i] = number + 1;
    }
    return 0;
}

int32_t table_intern(struct table *table, const void *key, size_t size)
{
    const size_t count = table_count(table);
    if (count * 2 >= BUFFER_COUNT(&table->slots, uint32_t) && grow(table) < 0)
        return -ENOMEM;
    const uint32_t hash = hash_key(key, size);
    uint32_t *const slot = find_slot(table, key, size, hash);
    if (*slot != 0)
        return (int32_t)(*slot - 1);
    if (table->keys.size + size > INT32_MAX)
        return -ENOMEM;
    const struct entry entry = {(uint32_t)table->keys.size, (uint32_t)size, hash};
    void *const copy = buffer_extend(&table->keys, ROUND_UP(size, sizeof(uint64_t)));
    if (!copy || buffer_append(&table->entries, &entry, sizeof entry) < 0)
        return -ENOMEM;
    memcpy(copy, key, size);
    *slot = (uint32_t)count + 1;
    return (int32_t)count;
}

int32_t table_find(const struct table *table, const void *key, size_t size)
{
    if (table_count(table) == 0)
        return -ENOENT;
    const uint32_t slot = *find_slot(table, key, size, hash_key(key, size));
    return slot != 0 ? (int32_t)(slot - 1) : -ENOENT;
}

const void *table_key(const struct table *table, size_t number)
{
    const struct entry *const entries = table->entries.data;
    return (const char *)table->keys.data + entries[number].offset;
}

size_t table_count(const struct table *table)
{
    return BUFFER_COUNT(&table->entries, struct entry);
}

void table_clear(struct table *table)
{
    if (table->slots.size > 0)
        memset(table->slots.data, 0, table->slots.size);
    table->keys.size = 0;
    table->entries.size = 0;
}

void table_free(struct table *table)
{
    buffer_free(&table->keys);
    buffer_free(&table->entries);
    buffer_free(&table->slots);
}
