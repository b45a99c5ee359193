/* Address ranges, which may overlap, sorted for search. Set the budget of a zeroed table. */
#pragma once

#include "collector/symbol/budget.h"

struct range {
    uint64_t start;
    uint32_t size;
    uint32_t value;
};

struct range_table {
    struct array ranges;
    uint32_t largest_size;
};

static inline bool range_holds(const struct range *range, uint64_t address)
{
    return address >= range->start && address - range->start < range->size;
}

/* Empty ranges, and those too long to be code, are left out. */
int range_table_add(struct range_table *table, uint64_t start, uint64_t size, uint32_t value);
void range_table_sort(struct range_table *table);
/* The range holding the address that starts last, or null. Passing an answer back as `previous`
 * gives the next such range. */
const struct range *range_table_find(const struct range_table *table, uint64_t address,
                                     const struct range *previous);
/* How many ranges start below an address. */
size_t range_table_count_before(const struct range_table *table, uint64_t address);
void range_table_free(struct range_table *table);
