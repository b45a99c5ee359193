/* Any bytes as ARM or Thumb code, and as its .ARM.exidx: reading them ends within its budget, and
 * gives only rules that the walker can follow, for addresses in that code. */
#include "collector/unwind/arm/reader.h"
#include "tests/fuzz/code_input.h"

#include <assert.h>
#include <string.h>

enum { EXIDX_BYTES = 16, INSTRUCTIONS_MAX = 1 << 14 };

static void check_rule(struct rule rule)
{
    if (rule.kind != RULE_FRAME)
        return;
    assert(rule.base == ARM_R7 || rule.base == ARM_R11 ||
           (rule.base == ARM_SP && rule.frame_offset >= 0));
    assert(rule.return_offset <= 0 && rule.return_offset != SAVED_NOWHERE);
    assert(rule.fp_offset <= 0 && rule.extra_offset <= 0);
}

static void receive(void *context, const struct arm_learned *learned)
{
    const struct input *const input = context;
    assert((learned->address & ~1U) - START < input->size && learned->rule.kind == RULE_FRAME);
    assert(learned->return_address == 0 || learned->rule.return_offset != SAVED_UNCHANGED);
    check_rule(learned->rule);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size <= EXIDX_BYTES)
        return 0;
    struct input input = {data, size};
    struct arm_module module = {
        .text = {read_input, &input, START, START + (uint32_t)size,
                 .instructions_left = INSTRUCTIONS_MAX},
        .exidx = {read_input, &input, START + (uint32_t)size - EXIDX_BYTES, EXIDX_BYTES},
        .receive = receive,
        .context = &input};
    const uint8_t choice = data[size - EXIDX_BYTES - 1];
    uint32_t address = START + choice % size;
    struct exidx_entry entry;
    if (exidx_find(&module.exidx, address, &entry))
        check_rule(entry.rule);
    check_rule(size % 2 ? arm_read_at_instruction(&module, address)
                        : arm_read_at_return(&module, address));
    address &= ~1U;
    arm_read_mode(&module, &address);
    assert(module.text.instructions_left <= INSTRUCTIONS_MAX);
    return 0;
}
