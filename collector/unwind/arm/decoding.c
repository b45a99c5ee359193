#include "collector/unwind/arm/decoding.h"

enum { WORD = 4 };

void arm_decode(const uint8_t code[ARM_WINDOW_BYTES], uint32_t address,
                struct arm_instruction *instruction)
{
    *instruction = (struct arm_instruction){.length = WORD};
    if (arm_is_thumb(address))
        decode_thumb(code, address - 1 + 4, instruction);
    else if (address % WORD == 0)
        decode_arm(code, address + 8, instruction);
    else
        instruction->flow = ARM_UNDEFINED;
}

static void use_constant(struct arm_instruction *instruction, uint32_t pc, uint32_t offset,
                         unsigned bytes)
{
    instruction->constant = pc / WORD * WORD + offset;
    instruction->constant_bytes = (uint8_t)bytes;
}

void decode_copy(struct arm_instruction *instruction, uint32_t pc, unsigned to, unsigned from,
                 uint32_t offset)
{
    if (from == ARM_PC || to == ARM_PC) {
        overwrite(instruction, to);
        use_constant(instruction, pc, offset, 0);
        return;
    }
    instruction->copy.is_present = true;
    instruction->copy.to = (uint8_t)to;
    instruction->copy.from = (uint8_t)from;
    instruction->copy.offset = (int32_t)offset;
}

static void begin_transfer(struct arm_instruction *instruction, bool is_load, unsigned base,
                           uint32_t offset)
{
    instruction->transfer.is_load = is_load;
    instruction->transfer.base = (uint8_t)base;
    instruction->transfer.offset = (int32_t)offset;
}

static void add_to_transfer(struct arm_instruction *instruction, unsigned reg)
{
    instruction->transfer.registers[instruction->transfer.count++] = (uint8_t)reg;
}

static void pop_pc(struct arm_instruction *instruction, uint32_t bytes)
{
    begin_transfer(instruction, true, ARM_SP, 0);
    add_to_transfer(instruction, ARM_LR);
    decode_copy(instruction, 0, ARM_SP, ARM_SP, bytes);
    instruction->flow = ARM_LEAVE;
}

/* A PLT's stub jumps through ip, and a veneer by its constant. The PLT's header pushes lr and jumps
 * through that, to a function that pops it. */
static void load_pc(struct arm_instruction *instruction, struct single_transfer single)
{
    const struct addressing how = single.how;
    if (single.base == ARM_SP && !how.is_before && how.is_up)
        pop_pc(instruction, single.distance);
    else if (single.base == ARM_LR && how.writes_back)
        pop_pc(instruction, WORD);
    else if (single.base == ARM_PC || (single.base == ARM_IP && how.writes_back))
        instruction->flow = ARM_LEAVE;
    else
        instruction->flow = ARM_COMPUTED_JUMP;
}

void decode_single(struct arm_instruction *instruction, uint32_t pc, struct single_transfer single)
{
    const struct addressing how = single.how;
    const uint32_t offset = how.is_up ? single.distance : -single.distance;
    if (single.base == ARM_PC)
        use_constant(instruction, pc, offset, single.bytes);
    else if (how.writes_back || !how.is_before)
        decode_copy(instruction, pc, single.base, single.base, offset);

    if (how.is_load && single.first == ARM_PC && single.bytes == WORD) {
        load_pc(instruction, single);
    } else if (single.bytes >= WORD && single.base != ARM_PC) {
        begin_transfer(instruction, how.is_load, single.base, how.is_before ? offset : 0);
        add_to_transfer(instruction, single.first);
        if (single.bytes > WORD)
            add_to_transfer(instruction, single.second);
    } else if (how.is_load) {
        overwrite(instruction, single.first);
        overwrite(instruction, single.bytes > WORD ? single.second : ARM_PC);
    }
}

void decode_multiple(struct arm_instruction *instruction, struct addressing how, unsigned base,
                     uint32_t list)
{
    const uint32_t bytes = (uint32_t)__builtin_popcount(list) * WORD;
    const bool loads_pc = how.is_load && list >> ARM_PC;
    const bool leaves = loads_pc && (base == ARM_SP || (base == ARM_R11 && list >> ARM_SP & 1));
    if (list == 0 || base == ARM_PC) {
        instruction->flow = ARM_UNDEFINED;
        return;
    }
    begin_transfer(instruction, how.is_load, base,
                   (how.is_up ? 0 : -bytes) + (how.is_before == how.is_up ? WORD : 0));
    for (unsigned reg = 0; reg < ARM_REGISTERS; reg++)
        if (list >> reg & 1)
            add_to_transfer(instruction, leaves && reg == ARM_PC ? ARM_LR : reg);
    if (how.writes_back)
        decode_copy(instruction, 0, base, base, how.is_up ? bytes : -bytes);
    if (loads_pc)
        instruction->flow = leaves ? ARM_LEAVE : ARM_COMPUTED_JUMP;
}

void decode_coprocessor(struct arm_instruction *instruction, uint32_t pc, uint32_t word)
{
    const struct addressing how = addressing_of(word);
    const unsigned base = bits(word, 16, 4);
    const uint32_t offset = bits(word, 0, 8) * (how.is_up ? WORD : -(uint32_t)WORD);
    if (bits(word, 25, 1)) {
        if (how.is_load && bits(word, 4, 1)) /* mrc, vmov, vmrs */
            overwrite(instruction, bits(word, 12, 4));
    } else if (bits(word, 21, 4) == 2) { /* mrrc, vmov of two */
        if (how.is_load) {
            overwrite(instruction, bits(word, 12, 4));
            overwrite(instruction, base);
        }
    } else if (bits(word, 28, 4) == 15 && bits(word, 10, 2) != 0) {
        return; /* ARMv8's further vector arithmetic */
    } else if (base == ARM_PC) {
        use_constant(instruction, pc, offset, bits(word, 8, 1) ? 2 * WORD : WORD);
    } else if (how.writes_back) {
        decode_copy(instruction, pc, base, base, offset);
    }
}

void decode_vector_transfer(struct arm_instruction *instruction, uint32_t word)
{
    /* How many registers each kind of vld1 to vld4, or vst1 to vst4, has. */
    static const uint8_t counts[16] = {4, 4, 4, 4, 3, 3, 3, 1, 2, 2, 2};
    const unsigned base = bits(word, 16, 4), step = bits(word, 0, 4);
    if (step == ARM_SP && !bits(word, 23, 1) && base != ARM_PC)
        decode_copy(instruction, 0, base, base, counts[bits(word, 8, 4)] * 2U * WORD);
    else if (step != ARM_PC)
        overwrite(instruction, base);
}
