/* A binary search of .eh_frame_hdr. */
#include "collector/unwind/function_range.h"

enum { COUNT_OFFSET = 8, ENTRIES_OFFSET = 12, ENTRY_BYTES = 8 };

struct function_range function_range_find(struct unwinder *unwinder,
                                          const struct placement *placement, uint64_t address)
{
    static const struct function_range none;
    const uint64_t header = placement->bias + placement->layout.eh_frame_header;
    struct function_range range = {0, placement->limit};
    uint32_t low = 0, high = 0;
    if (!placement->layout.eh_frame_header ||
        !unwinder_read(unwinder, placement, header + COUNT_OFFSET, &high, sizeof high))
        return none;
    while (low < high) {
        const uint32_t middle = low + (high - low) / 2;
        int32_t offset;
        if (!unwinder_read(unwinder, placement,
                           header + ENTRIES_OFFSET + (uint64_t)middle * ENTRY_BYTES, &offset,
                           sizeof offset))
            return none;
        if (header + (uint64_t)offset > address) {
            range.limit = header + (uint64_t)offset;
            high = middle;
        } else {
            range.start = header + (uint64_t)offset;
            low = middle + 1;
        }
    }
    return range.start ? range : none;
}
