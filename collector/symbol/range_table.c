#include "collector/symbol/range_table.h"

#include <errno.h>

enum { RANGES_MAX = 8 << 20 };

int range_table_add(struct range_table *table, uint64_t start, uint64_t size, uint32_t value)
{
    if (size == 0 || size > UINT32_MAX)
        return 0;
    if (BUFFER_COUNT(&table->ranges, struct range) >= RANGES_MAX)
        return -E2BIG;
    const struct range range = {start, (uint32_t)size, value};
    table->largest_size = MAXIMUM(table->largest_size, range.size);
    return array_append(&table->ranges, &range, sizeof(range));
}

/* Searches run backwards, so among equal starts the shortest, then the first added, goes last. */
static int compare_ranges(const void *left, const void *right)
{
    const struct range *const a = left, *const b = right;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    if (a->size != b->size)
        return a->size > b->size ? -1 : 1;
    return (a->value < b->value) - (a->value > b->value);
}

void range_table_sort(struct range_table *table)
{
    array_trim(&table->ranges);
    if (table->ranges.size > 0)
        qsort(table->ranges.data, BUFFER_COUNT(&table->ranges, struct range), sizeof(struct range),
              compare_ranges);
}

size_t range_table_count_before(const struct range_table *table, uint64_t address)
{
    const struct range *const ranges = table->ranges.data;
    size_t low = 0, high = BUFFER_COUNT(&table->ranges, struct range);
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (ranges[middle].start < address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const struct range *range_table_find(const struct range_table *table, uint64_t address,
                                     const struct range *previous)
{
    const struct range *const ranges = table->ranges.data;
    size_t low =
        previous ? (size_t)(previous - ranges) : range_table_count_before(table, address + 1);
    while (low-- > 0 && address - ranges[low].start < table->largest_size)
        if (range_holds(&ranges[low], address))
            return &ranges[low];
    return NULL;
}

void range_table_free(struct range_table *table)
{
    array_free(&table->ranges);
    table->largest_size = 0;
}
