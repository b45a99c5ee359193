/* The tables that the dynamic section points to, found without section headers. */
#pragma once

#include "collector/symbol/image.h"

/* Each is empty when the file has none. */
struct dynamic_tables {
    struct extent symbols;
    struct extent strings;
    struct extent plt_relocations;
};

/* `bias` undoes the loader's relocation in an image that was made from memory. */
struct dynamic_tables dynamic_tables_find(const struct image *image, uint64_t bias);
