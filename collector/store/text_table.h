/* Strings from the host, deduplicated and numbered: thread names with their labels, and the names
 * of frames that no file describes. They keep their numbers until they are swept. */
#pragma once

#include "collector/base/buffer.h"

enum { TEXTS_MAX = 1 << 16, TEXT_CHAINS = 1 << 13, TEXT_BYTES_MAX = 4 << 20, NO_TEXT = 0 };

struct text_entry {
    uint32_t offset;
    uint32_t next; /* in its hash chain, or in the free list */
    bool marked;
};

/* A zeroed table is empty. */
struct text_table {
    struct buffer entries; /* by number */
    struct buffer chains;
    struct buffer bytes;
    uint32_t free_list;
    uint32_t count;
};

#define TEXT_TABLE_BYTES_MAX                                                                       \
    (TEXTS_MAX * sizeof(struct text_entry) + TEXT_CHAINS * sizeof(uint32_t) + TEXT_BYTES_MAX)

/* NO_TEXT when the table is full. */
uint32_t text_table_intern(struct text_table *table, const char *text);
/* Empty for NO_TEXT. Valid until the table changes. */
const char *text_table_get(const struct text_table *table, uint32_t number);
void text_table_mark(struct text_table *table, uint32_t number);
/* Frees the unmarked strings and clears the marks. */
void text_table_sweep(struct text_table *table);
/* How full it is, in percent of whichever limit is nearer. */
size_t text_table_percent_full(const struct text_table *table);
size_t text_table_bytes(const struct text_table *table);
void text_table_free(struct text_table *table);
