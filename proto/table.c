/* Open addressing over a dense list of entries. */
#include "proto/table.h"

#include <errno.h>
#include <string.h>

enum { FIRST_SLOTS = 1024 };

struct entry {
    uint32_t offset;
    uint32_t size;
};

/* With the hash here, passing over another key reads nothing else. */
struct slot {
    uint32_t hash;
    uint32_t number_plus_one; /* 0 if the slot is empty */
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

/* The slot that holds the key's number, or the empty slot where it belongs. */
static struct slot *find_slot(const struct table *table, const void *key, size_t size,
                              uint32_t hash)
{
    const struct entry *const entries = table->entries.data;
    const size_t mask = BUFFER_COUNT(&table->slots, struct slot) - 1;
    for (size_t i = hash & mask;; i = (i + 1) & mask) {
        struct slot *const slot = (struct slot *)table->slots.data + i;
        const uint32_t number = slot->number_plus_one - 1;
        if (slot->number_plus_one == 0 || (slot->hash == hash && entries[number].size == size &&
                                           memcmp(table_key(table, number), key, size) == 0))
            return slot;
    }
}

static int grow(struct table *table)
{
    const size_t old_count = BUFFER_COUNT(&table->slots, struct slot);
    const size_t count = MAXIMUM(old_count * 2, FIRST_SLOTS);
    struct buffer larger = {0};
    struct slot *const slots = buffer_extend(&larger, count * sizeof *slots);
    if (!slots)
        return -ENOMEM;
    for (size_t from = 0; from < old_count; from++) {
        const struct slot old = ((const struct slot *)table->slots.data)[from];
        if (old.number_plus_one == 0)
            continue;
        size_t i = old.hash & (count - 1);
        while (slots[i].number_plus_one != 0)
            i = (i + 1) & (count - 1);
        slots[i] = old;
    }
    buffer_free(&table->slots);
    table->slots = larger;
    return 0;
}

int32_t table_intern(struct table *table, const void *key, size_t size)
{
    const size_t count = table_count(table);
    if (count >= BUFFER_COUNT(&table->slots, struct slot) / 4 * 3 && grow(table) < 0)
        return -ENOMEM;
    const uint32_t hash = hash_key(key, size);
    struct slot *const slot = find_slot(table, key, size, hash);
    if (slot->number_plus_one != 0)
        return (int32_t)(slot->number_plus_one - 1);
    if (table->keys.size + size > INT32_MAX)
        return -ENOMEM;
    const struct entry entry = {(uint32_t)table->keys.size, (uint32_t)size};
    void *const copy = buffer_extend(&table->keys, ROUND_UP(size, sizeof(uint64_t)));
    if (!copy || buffer_append(&table->entries, &entry, sizeof entry) < 0)
        return -ENOMEM;
    memcpy(copy, key, size);
    *slot = (struct slot){hash, (uint32_t)count + 1};
    return (int32_t)count;
}

int32_t table_find(const struct table *table, const void *key, size_t size)
{
    if (table_count(table) == 0)
        return -ENOENT;
    const struct slot *const slot = find_slot(table, key, size, hash_key(key, size));
    return slot->number_plus_one != 0 ? (int32_t)(slot->number_plus_one - 1) : -ENOENT;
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
