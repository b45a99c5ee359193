/* Objects and strings that never move and are freed together. The memory is mapped, so it goes
 * back to the kernel whichever malloc the host uses. A zeroed pool is empty. */
#pragma once

#include "collector/symbol/word_map.h"

struct pool {
    struct pool_block *block;
    struct word_map strings;
    struct budget *budget;
};

static inline struct pool pool_empty(struct budget *budget)
{
    return (struct pool){.strings.budget = budget, .budget = budget};
}

/* Zeroed, or null. */
void *pool_allocate(struct pool *pool, size_t size);
/* The pool's one copy of a string, or null. */
const char *pool_string(struct pool *pool, const char *text);
void pool_free(struct pool *pool);
