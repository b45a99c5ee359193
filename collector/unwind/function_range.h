/* Where a function begins and ends, by its module's table of unwind entries or by its symbol. */
#pragma once

#include "collector/unwind/unwinder.h"

struct function_range {
    uint64_t start;
    uint64_t limit; /* where the next one starts */
};

/* Zero if there is none. The module must have given a rule from its table, so that the table has
 * the usual form. */
struct function_range function_range_find(struct unwinder *unwinder,
                                          const struct placement *placement, uint64_t address);

/* Zero if no function's symbol covers the address, or only that of a cold part, which is not
 * entered by a call. It may read every symbol. `is_thumb` may be null. */
struct function_range function_symbol_find(struct unwinder *unwinder,
                                           const struct placement *placement, uint64_t address,
                                           bool *is_thumb);

/* What function_range_find gives, for each function of the unwind table in turn. */
bool function_range_by_index(struct unwinder *unwinder, const struct placement *placement,
                             uint32_t index, struct function_range *range);
