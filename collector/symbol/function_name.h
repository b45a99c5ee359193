/* A function's name and first line, gathered from the chain of entries that describe it. */
#pragma once

#include "collector/symbol/dwarf_values.h"

struct function {
    const char *name;     /* or null */
    const char *readable; /* or null, if readable_name makes the best of `name` */
    uint32_t start_line;
    uint16_t start_column;
    enum shortfall fault; /* met on the way to the name */
};

/* The result lives in `pool`. Null if the file's job has failed. */
const struct function *function_describe(struct entry_place place, struct pool *pool);
/* Whether a unit defines the function that has this symbol, even with no code of its own. */
bool unit_defines_function(struct unit *unit, const char *symbol, struct pool *pool);
