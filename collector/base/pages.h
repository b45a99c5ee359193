/* Memory straight from the kernel, so that the collector never enters the host's malloc. */
#pragma once

#include "collector/base/common.h"

/* Zeroed memory that costs nothing until it is touched, or null. */
void *pages_allocate(size_t size);
/* Returns where they are now, or null if they stay as they were. What is added is zeroed. */
void *pages_grow(void *pages, size_t old_size, size_t size);
/* The whole pages at the end of an allocation may be freed ahead of the rest. */
void pages_free(void *pages, size_t size);
/* For pages that will all be written: one call costs less than a fault for each. */
void pages_populate(void *pages, size_t size);
/* Returns to the kernel the whole pages within a range, which then read as zero. False if it
 * refuses, as it does for locked memory. */
bool pages_discard(void *start, size_t size);

/* See own_memory.h. */
void pages_open_arena(void);
