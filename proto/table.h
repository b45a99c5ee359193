/* Numbers distinct keys 0, 1, 2 and so on, in the order first seen. A zeroed table is empty. */
#pragma once

#include "collector/base/buffer.h"

struct table {
    struct buffer keys;
    struct buffer entries;
    struct buffer slots;
};

/* The key's number, which is the former count if the key is new, or -ENOMEM. Keys are compared
 * as bytes, so a structure must have no padding. */
int32_t table_intern(struct table *table, const void *key, size_t size);
/* The key's number, or -ENOENT. */
int32_t table_find(const struct table *table, const void *key, size_t size);
/* Aligned for any integer, and valid until the next table_intern. */
const void *table_key(const struct table *table, size_t number);
size_t table_count(const struct table *table);
/* Empties the table and keeps its memory. */
void table_clear(struct table *table);
void table_free(struct table *table);
