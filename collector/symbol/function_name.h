/* A function's name and first line, gathered from the chain of entries that describe it. */
#pragma once

#include "collector/symbol/dwarf_values.h"

struct function {
    const char *name; /* or null */
    uint32_t start_line;
    enum shortfall fault; /* met on the way to the name */
};

/* The result lives in `pool`. Null if the file's job has failed. */
const struct function *function_describe(struct entry_place place, struct pool *pool);
