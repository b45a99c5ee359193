/* A unit's line table. Its sequences are kept apart, since those of functions that the linker
 * discarded may overlap live code. */
#pragma once

#include "collector/symbol/dwarf_values.h"

struct line_table {
    struct array files;
    struct array rows;
    struct range_table sequences; /* values are first rows */
};

/* Fills a zeroed table with the file names, whose text goes in `pool`, and the rows for code from
 * `code_start` on. */
void line_table_read(struct line_table *table, struct unit *unit, uint64_t code_start,
                     struct pool *pool);
/* The path of a file by its number, or false. */
bool line_table_file(const struct line_table *table, uint64_t number, char *path, size_t size);
/* False when no row covers the address. */
bool line_table_find(const struct line_table *table, uint64_t address, uint32_t *file,
                     uint32_t *line);
void line_table_free(struct line_table *table);
