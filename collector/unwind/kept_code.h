/* Copies of the generated code that was last read. A JIT may free or replace its code before the
 * last samples in it are looked at, as PostgreSQL's does when a query ends. */
#pragma once

#include "collector/base/proc.h"

/* Zeroed, it is empty. */
struct kept_code {
    struct buffer blocks;
    size_t replaced; /* once it is full, each block takes its turn */
};

/* Whether it has the code at an address, and that is still there. */
bool kept_code_is_current(const struct kept_code *kept, struct process_memory memory,
                          uint64_t address);
/* Copies what is around an address, between `start` and `limit`. */
void kept_code_update(struct kept_code *kept, struct process_memory memory, uint64_t address,
                      uint64_t start, uint64_t limit);
bool kept_code_read(const struct kept_code *kept, uint64_t address, void *bytes, size_t size);
void kept_code_free(struct kept_code *kept);
