#include "collector/runtime/v8/builtins.h"

enum {
    BUILTINS_BYTES_MIN = 1 << 20,
    FUNCTIONS_MAX = 1 << 21,
    COPY_SLACK_BYTES = 16 << 10,
    CODE_RANGE_BYTES_MIN = 64 << 20, /* of what an isolate reserves for its code */
};

/* The table of .eh_frame_hdr and the start of an entry of .eh_frame, as linkers write them. */
enum { TABLE_COUNT_OFFSET = 8, TABLE_OFFSET = 12 };

struct table_row {
    int32_t function; /* both are from the start of .eh_frame_hdr */
    int32_t entry;
};

struct entry_start {
    uint32_t length;
    uint32_t common_part;
    int32_t function; /* from this field */
    uint32_t function_size;
};

/* The builtins have no symbol in a stripped module. But they have no unwind entries either, which
 * makes them by far the widest gap in its table. */
bool v8_builtins_find(struct unwinder *unwinder, const struct placement *placement,
                      struct v8_builtins *builtins)
{
    const uint64_t header = placement->bias + placement->layout.eh_frame_header;
    struct table_row row, previous = {0}, before_gap = {0};
    int64_t widest = 0;
    uint32_t count;
    if (!placement->layout.eh_frame_header ||
        !unwinder_read(unwinder, placement, header + TABLE_COUNT_OFFSET, &count, sizeof count))
        return false;
    for (uint64_t i = 0; i < MINIMUM(count, (uint32_t)FUNCTIONS_MAX); i++, previous = row) {
        if (!unwinder_read(unwinder, placement, header + TABLE_OFFSET + i * sizeof row, &row,
                           sizeof row))
            return false;
        if (i > 0 && (int64_t)row.function - previous.function > widest) {
            widest = (int64_t)row.function - previous.function;
            before_gap = previous;
        }
    }

    struct entry_start entry;
    const uint64_t address = header + (uint64_t)before_gap.entry;
    const uint64_t function = header + (uint64_t)before_gap.function;
    if (!unwinder_read(unwinder, placement, address, &entry, sizeof entry) ||
        address + offsetof(struct entry_start, function) + (uint64_t)entry.function != function ||
        widest - entry.function_size < BUILTINS_BYTES_MIN)
        return false;
    *builtins = (struct v8_builtins){placement->layout.eh_frame_header, placement->layout.limit,
                                     function + entry.function_size - placement->bias,
                                     function + (uint64_t)widest - placement->bias};
    return true;
}

/* The part of a placement that is builtins. Where they cannot be mapped again, they are copied. */
static struct pprofd_range builtins_in(const struct v8_builtins *builtins,
                                       const struct placement *placement)
{
    const uint64_t size = placement->limit - placement->start;
    if (!placement->is_elf) {
        const uint64_t excess = size - (builtins->limit - builtins->start);
        const bool is_copy = excess + COPY_SLACK_BYTES < 2 * (uint64_t)COPY_SLACK_BYTES;
        return (struct pprofd_range){placement->start, is_copy ? size : 0};
    }
    const uint64_t start = MAXIMUM(placement->start, placement->bias + builtins->start);
    const uint64_t limit = MINIMUM(placement->limit, placement->bias + builtins->limit);
    const bool is_v8 = placement->layout.eh_frame_header == builtins->eh_frame_header &&
                       placement->layout.limit == builtins->module_limit;
    return (struct pprofd_range){start, is_v8 && start < limit ? limit - start : 0};
}

enum v8_code_region v8_code_region(const struct v8_builtins *builtins,
                                   const struct address_space *space, uint64_t address)
{
    const struct placement *const placement = address_space_find(space, address, space->generation);
    if (!placement)
        return V8_UNMAPPED_CODE;
    const struct pprofd_range range = builtins_in(builtins, placement);
    if (address - range.start < range.size)
        return V8_BUILTIN_CODE;
    return placement->is_elf ? V8_NATIVE_CODE : V8_GENERATED_CODE;
}

/* V8 maps code a page at a time, between scans. So whole gaps between modules are claimed, if they
 * have generated code or room for an isolate's. */
size_t v8_claim_code(const struct v8_builtins *builtins, const struct address_space *space,
                     struct pprofd_range *ranges, size_t capacity)
{
    const struct placement *const placements = space->placements.data;
    uint64_t gap = 0;
    bool has_generated = false;
    size_t count = 0;
    for (size_t i = 0; i < BUFFER_COUNT(&space->placements, struct placement); i++) {
        const struct placement *const placement = &placements[i];
        has_generated |= !placement->is_elf;
        if (!placement->is_elf)
            continue;
        if (count < capacity && (has_generated || placement->start - gap >= CODE_RANGE_BYTES_MIN))
            ranges[count++] = (struct pprofd_range){gap, placement->start - gap};
        const struct pprofd_range range = builtins_in(builtins, placement);
        if (count < capacity && range.size > 0)
            ranges[count++] = range;
        gap = placement->limit;
        has_generated = false;
    }
    if (count < capacity && has_generated)
        ranges[count++] = (struct pprofd_range){gap, (UINT64_C(1) << FRAME_OFFSET_BITS) - 1 - gap};
    return count;
}
