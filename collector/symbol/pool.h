/* Objects and strings that never move and are freed together. The memory is mapped, so it goes
 * back to the kernel whichever malloc the host uses. A zeroed pool is empty. */
#pragma once

#include "collector/base/buffer.h"
#include "collector/symbol/word_map.h"

struct pool {
    struct pool_block *block;
    size_t used_bytes;
    struct word_map strings;
};

/* Zeroed, or null. */
void *pool_allocate(struct pool *pool, size_t size);
/* The pool's one copy of a string, or null. */
const char *pool_string(struct pool *pool, const char *text);
size_t pool_bytes(const struct pool *pool);
void pool_free(struct pool *pool);

/* What that many bytes of a mapping cost once touched. */
static inline size_t whole_pages(size_t size)
{
    return ROUND_UP(size, (size_t)getpagesize());
}
