/* Amends a function's table as libunwind reads it, where the architecture has things in its tables
 * that libunwind refuses, or that are known to be wrong. */
#pragma once

#include "collector/unwind/tables.h"

/* One run of call frame instructions. */
struct table_program {
    uint64_t start;
    uint64_t limit;
    uint64_t resume; /* where an instruction starts, at or before the word last read */
};

/* `word` was read at `address`, a multiple of its size, which may be outside the program. */
void arch_filter_table(const struct unwind_tables *tables, struct table_program *program,
                       uint64_t address, uint64_t *word);

/* Corrects a rule that leaves out what a stub pushed before it jumped to the function. Returns how
 * many bytes that was, or 0. */
int32_t arch_mend_rule(struct rule *rule);
