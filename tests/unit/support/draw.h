/* Repeatable random numbers for property tests. */
#pragma once

#include "collector/base/common.h"

/* A number below `limit`. */
static inline uint32_t draw(uint64_t *seed, uint32_t limit)
{
    *seed += 0x9e3779b97f4a7c15U;
    return (uint32_t)(hash_word(*seed) % limit);
}
