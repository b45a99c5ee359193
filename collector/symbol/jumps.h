/* The functions that do nothing but jump to another. GCC makes one of a function that it finds
 * identical to another, if it must keep an address of its own. */
#pragma once

#include "collector/symbol/symbol_table.h"

/* Fills and sorts an empty table: a range for the first byte of each target, whose value is the
 * number of a symbol that jumps there. `code` is the file that has the instructions. Fails only for
 * want of memory. */
int jumps_read(const struct symbol_table *symbols, const struct image *code,
               struct range_table *jumps);
