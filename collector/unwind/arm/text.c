#include "collector/unwind/arm/text.h"

#include <string.h>

enum { COMPUTATION_BYTES_MAX = 24, FIRST_WIDE = 0xe800, WIDE_RUN_MAX = 64 };

static const uint8_t nothing[ARM_WINDOW_BYTES];

const uint8_t *arm_text_bytes(struct arm_text *text, uint32_t address)
{
    const uint32_t chunk = address / ARM_CHUNK_BYTES * ARM_CHUNK_BYTES;
    if (address < text->start || address >= text->limit)
        return nothing;
    if (!text->is_filled || text->address != chunk) {
        uint8_t *const rest = text->bytes + ARM_CHUNK_BYTES;
        text->address = chunk;
        text->is_filled = text->read(text->context, chunk, text->bytes, ARM_CHUNK_BYTES);
        if (!text->is_filled)
            return nothing;
        if (!text->read(text->context, (uint64_t)chunk + ARM_CHUNK_BYTES, rest, ARM_WINDOW_BYTES))
            memset(rest, 0, ARM_WINDOW_BYTES);
    }
    return text->bytes + (address - chunk);
}

uint16_t arm_text_halfword(struct arm_text *text, uint32_t address)
{
    uint16_t halfword;
    memcpy(&halfword, arm_text_bytes(text, address & ~1U), sizeof halfword);
    return halfword;
}

uint32_t arm_text_word(struct arm_text *text, uint32_t address)
{
    uint32_t word;
    memcpy(&word, arm_text_bytes(text, address & ~1U), sizeof word);
    return word;
}

void arm_text_peek(struct arm_text *text, uint32_t address, struct arm_instruction *instruction)
{
    arm_decode(arm_text_bytes(text, address & ~1U), address, instruction);
}

bool arm_text_runs_to(struct arm_text *text, uint32_t from, uint32_t to)
{
    struct arm_instruction instruction = {0};
    for (; from < to && instruction.flow == ARM_NEXT; from += instruction.length)
        arm_text_peek(text, from, &instruction);
    return from == to && instruction.flow == ARM_NEXT;
}

bool arm_text_is_second_half(struct arm_text *text, uint32_t address)
{
    uint32_t count = 0;
    while (arm_is_thumb(address) && count < WIDE_RUN_MAX &&
           arm_text_halfword(text, address - 2 * (count + 1)) >= FIRST_WIDE)
        count++;
    return count % 2;
}

/* Where lr has been saved, a compiler may work out a jump's target in it. */
static bool has_computed_lr(struct arm_text *text, uint32_t address)
{
    const uint32_t step = arm_is_thumb(address) ? 2 : 4;
    for (uint32_t back = step; back <= COMPUTATION_BYTES_MAX; back += step) {
        struct arm_instruction instruction;
        arm_text_peek(text, address - back, &instruction);
        if (arm_writes(&instruction, ARM_LR) && !arm_text_is_second_half(text, address - back) &&
            arm_text_runs_to(text, address - back, address))
            return instruction.overwritten >> ARM_LR & 1;
    }
    return false;
}

void arm_text_decode(struct arm_text *text, uint32_t address, struct arm_instruction *instruction)
{
    const uint8_t *const code = arm_text_bytes(text, address & ~1U);
    arm_decode(code, address, instruction);
    if (code == nothing || text->instructions_left == 0)
        *instruction = (struct arm_instruction){instruction->length, .flow = ARM_UNDEFINED};
    else
        text->instructions_left--;
    if (instruction->flow == ARM_LEAVE && instruction->transfer.count == 0 &&
        has_computed_lr(text, address)) {
        instruction->flow = ARM_COMPUTED_JUMP;
        instruction->table = ARM_TABLE_OFFSETS;
    }
}
