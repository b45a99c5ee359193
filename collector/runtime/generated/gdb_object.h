/* Takes the names and unwind tables from one object of the GDB JIT interface. */
#pragma once

#include "collector/runtime/generated/gdb_jit.h"

/* `copy` was at `address` in the runtime's memory. */
void gdb_object_add(struct gdb_jit *jit, const struct buffer *copy, uint64_t address,
                    uint32_t owner, struct time_span began);

/* Odd, unlike the addresses that own the tables of modules. */
static inline uint64_t gdb_object_table_owner(uint32_t owner)
{
    return (uint64_t)owner << 1 | 1;
}
