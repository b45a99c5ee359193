/* A function's name and first line, gathered from the chain of entries that describe it. */
#pragma once

#include "collector/symbol/debug_sections.h"
#include "collector/symbol/pool.h"

struct function {
    const char *name; /* or null */
    uint32_t start_line;
};

/* For the entry at an offset in .debug_info. The result lives in `pool`; null if there is no room.
 */
const struct function *function_describe(struct debug_sections *file, uint64_t offset,
                                         struct pool *pool);
