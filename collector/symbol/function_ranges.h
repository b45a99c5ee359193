/* Where functions start and end according to the unwind table, which even a stripped file has. */
#pragma once

#include "collector/symbol/image.h"
#include "collector/symbol/range_table.h"

/* Fills and sorts an empty table. Fails only for want of memory. */
int function_ranges_read(const struct image *image, struct range_table *table);
