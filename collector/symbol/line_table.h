/* A unit's line table. libdw's reader is not used: it merges all sequences by address, which mixes
 * the rows of functions that the linker discarded into live code, and takes the host's malloc
 * for every row. */
#pragma once

#include "collector/symbol/debug_sections.h"
#include "collector/symbol/pool.h"
#include "collector/symbol/range_table.h"

/* A zeroed table is empty. */
struct line_table {
    struct buffer files;
    struct buffer rows;
    struct range_table sequences; /* values are first rows */
};

/* Reads the file names, whose text goes in `pool`, and the rows for code from `code_start` on. */
void line_table_read(struct line_table *table, struct unit *unit, uint64_t code_start,
                     struct pool *pool);
/* The path of a file by its number, or false. */
bool line_table_file(const struct line_table *table, uint64_t number, char *path, size_t size);
/* False when no row covers the address. */
bool line_table_find(const struct line_table *table, uint64_t address, uint32_t *file,
                     uint32_t *line);
size_t line_table_bytes(const struct line_table *table);
void line_table_free(struct line_table *table);
