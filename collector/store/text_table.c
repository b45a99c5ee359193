#include "collector/store/text_table.h"

#include <string.h>

static struct text_entry *entry_of(const struct text_table *table, uint32_t number)
{
    return (struct text_entry *)table->entries.data + number;
}

static uint32_t *chain_of(const struct text_table *table, const char *text)
{
    return (uint32_t *)table->chains.data + hash_bytes(text, strlen(text)) % TEXT_CHAINS;
}

static uint32_t new_number(struct text_table *table)
{
    const uint32_t reused = table->free_list;
    if (reused != NO_TEXT) {
        table->free_list = entry_of(table, reused)->next;
        return reused;
    }
    const uint32_t count = (uint32_t)BUFFER_COUNT(&table->entries, struct text_entry);
    const uint32_t number = MAXIMUM(count, 1U);
    return number < TEXTS_MAX &&
                   buffer_extend(&table->entries, (number + 1 - count) * sizeof(struct text_entry))
               ? number
               : NO_TEXT;
}

uint32_t text_table_intern(struct text_table *table, const char *text)
{
    if (table->chains.size == 0 && !buffer_extend(&table->chains, TEXT_CHAINS * sizeof(uint32_t)))
        return NO_TEXT;
    uint32_t *const chain = chain_of(table, text);
    for (uint32_t i = *chain; i != NO_TEXT; i = entry_of(table, i)->next)
        if (strcmp(text_table_get(table, i), text) == 0)
            return i;

    const size_t offset = table->bytes.size, size = strlen(text) + 1;
    if (offset + size > TEXT_BYTES_MAX || buffer_append(&table->bytes, text, size) < 0)
        return NO_TEXT;
    const uint32_t number = new_number(table);
    if (number == NO_TEXT) {
        table->bytes.size = offset;
        return NO_TEXT;
    }
    *entry_of(table, number) = (struct text_entry){(uint32_t)offset, *chain, false};
    *chain = number;
    table->count++;
    return number;
}

const char *text_table_get(const struct text_table *table, uint32_t number)
{
    return number == NO_TEXT ? ""
                             : (const char *)table->bytes.data + entry_of(table, number)->offset;
}

void text_table_mark(struct text_table *table, uint32_t number)
{
    if (number != NO_TEXT)
        entry_of(table, number)->marked = true;
}

void text_table_sweep(struct text_table *table)
{
    struct buffer kept = {0};
    if (table->entries.size == 0 || !(kept.data = pages_allocate(table->bytes.capacity)))
        return;
    kept.capacity = table->bytes.capacity;
    memset(table->chains.data, 0, table->chains.size);
    table->free_list = NO_TEXT;
    table->count = 0;
    for (uint32_t i = (uint32_t)BUFFER_COUNT(&table->entries, struct text_entry) - 1; i > 0; i--) {
        struct text_entry *const entry = entry_of(table, i);
        const char *const text = entry->marked ? text_table_get(table, i) : NULL;
        uint32_t *const first = text ? chain_of(table, text) : &table->free_list;
        *entry = (struct text_entry){(uint32_t)kept.size, *first, false};
        *first = i;
        if (text && buffer_append(&kept, text, strlen(text) + 1) == 0)
            table->count++;
    }
    buffer_free(&table->bytes);
    table->bytes = kept;
}

size_t text_table_percent_full(const struct text_table *table)
{
    return MAXIMUM((size_t)table->count * 100 / TEXTS_MAX,
                   table->bytes.size * 100 / TEXT_BYTES_MAX);
}

size_t text_table_bytes(const struct text_table *table)
{
    return table->entries.size + table->chains.size + table->bytes.size;
}

void text_table_free(struct text_table *table)
{
    buffer_free(&table->entries);
    buffer_free(&table->chains);
    buffer_free(&table->bytes);
    *table = (struct text_table){0};
}
