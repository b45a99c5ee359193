/* libunwind reads ARM's DWARF tables as they are. */
#include "collector/unwind/table_filter.h"

// NOLINTBEGIN(readability-non-const-parameter): other architectures write there.
void arch_filter_table(const struct unwind_tables *tables, struct table_program *program,
                       uint64_t address, uint64_t *word)
// NOLINTEND(readability-non-const-parameter)
{
    (void)tables, (void)program, (void)address, (void)word;
}

int32_t arch_mend_rule(struct rule *rule)
{
    (void)rule;
    return 0;
}
