#include "collector/runtime/v8/records.h"

enum { SLOTS = 2 * V8_RECORDS_MAX };

_Static_assert(V8_RECORDS_MAX <= UINT16_MAX, "a slot holds a record's number");

/* The slot that holds a key, or the empty one where it would go. */
static uint16_t *find_slot(const struct v8_records *table, size_t size, struct v8_key key)
{
    uint16_t *const slots = table->slots.data;
    size_t i = hash_word(hash_word(key.object) ^ key.fingerprint) % SLOTS;
    for (; slots[i] != 0; i = (i + 1) % SLOTS) {
        const struct v8_key *const held = v8_records_at(table, size, slots[i]);
        if (held->object == key.object && held->fingerprint == key.fingerprint)
            break;
    }
    return &slots[i];
}

uint32_t v8_records_find(const struct v8_records *table, size_t size, struct v8_key key)
{
    return table->slots.data ? *find_slot(table, size, key) : 0;
}

uint32_t v8_records_add(struct v8_records *table, size_t size, const void *record)
{
    if (table->records.size / size == V8_RECORDS_MAX ||
        (!table->slots.data && !buffer_extend(&table->slots, SLOTS * sizeof(uint16_t))) ||
        buffer_append(&table->records, record, size) < 0)
        return 0;
    const uint16_t number = (uint16_t)(table->records.size / size);
    *find_slot(table, size, *(const struct v8_key *)record) = number;
    return number;
}

void v8_records_free(struct v8_records *table)
{
    buffer_free(&table->records);
    buffer_free(&table->slots);
}
