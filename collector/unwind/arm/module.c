#include "collector/unwind/arm/module.h"

#include "collector/unwind/function_range.h"
#include "collector/unwind/unwinder_rules.h"

enum {
    /* Generated code is read from the process, and again for each sample. */
    GENERATED_REACH_BYTES = 16 << 10,
    /* A reading gives a whole function's rules, so a stack may read this much more than elsewhere.
     */
    BUDGET_FACTOR = 4,
};

static bool read_bytes(void *context, uint64_t address, void *bytes, size_t size)
{
    const struct placed_module *const placed = context;
    return unwinder_read(placed->unwinder, placed->placement, address, bytes, size);
}

static struct rule dwarf_rule(void *context, uint32_t address)
{
    const struct placed_module *const placed = context;
    return unwinder_tabled_rule(placed->unwinder, placed->placement, address);
}

static struct arm_function find_symbol(void *context, uint32_t address)
{
    const struct placed_module *const placed = context;
    bool is_thumb = false;
    const struct function_range range =
        function_symbol_find(placed->unwinder, placed->placement, address, &is_thumb);
    return (struct arm_function){(uint32_t)range.start, (uint32_t)range.limit, is_thumb};
}

/* A module's code may lie in several mappings. */
static struct function_range code_around(const struct placement *placement, uint64_t address)
{
    if (!placement->is_elf)
        return (struct function_range){
            address - MINIMUM(address - placement->start, address % 4 + GENERATED_REACH_BYTES),
            MINIMUM(placement->limit, address + GENERATED_REACH_BYTES)};
    for (uint32_t i = 0; i < placement->layout.segment_count; i++) {
        const struct segment *const segment = &placement->layout.segments[i];
        const uint64_t start = placement->bias + segment->address;
        if (segment->executable && address - start < segment->file_size)
            return (struct function_range){start, start + segment->file_size};
    }
    return (struct function_range){0};
}

void placed_module_open(struct placed_module *placed, struct unwinder *unwinder,
                        const struct placement *placement, uint64_t address)
{
    const struct function_range code = code_around(placement, address);
    *placed = (struct placed_module){
        .module = {.text = {read_bytes, placed, (uint32_t)code.start,
                            (uint32_t)MINIMUM(code.limit, UINT32_MAX),
                            .instructions_left = ARM_READ_INSTRUCTIONS_MAX},
                   .exidx = {read_bytes, placed,
                             (uint32_t)(placement->bias + placement->layout.exidx),
                             placement->is_elf ? placement->layout.exidx_size : 0},
                   .dwarf_rule = dwarf_rule,
                   .symbol = find_symbol,
                   .context = placed},
        .unwinder = unwinder,
        .placement = placement};
}

void placed_module_close(const struct placed_module *placed)
{
    const uint32_t used =
        (ARM_READ_INSTRUCTIONS_MAX - placed->module.text.instructions_left) / BUDGET_FACTOR;
    placed->unwinder->instructions_left -= MINIMUM(used, placed->unwinder->instructions_left);
}
