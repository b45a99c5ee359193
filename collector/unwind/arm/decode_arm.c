/* The ARM instruction set, A32. */
#include "collector/unwind/arm/decoding.h"

#include <string.h>

enum { WORD = 4 };
enum {
    OPCODE_SUB = 2,
    OPCODE_ADD = 4,
    OPCODE_TST = 8,
    OPCODE_CMP = 10,
    OPCODE_ORR = 12,
    OPCODE_MOV
};

#define MOV_LR_PC 0xe1a0e00fU

static uint32_t word_at(const uint8_t *code)
{
    uint32_t word;
    memcpy(&word, code, sizeof word);
    return word;
}

static void compute_pc(struct arm_instruction *instruction, uint32_t pc, uint32_t word)
{
    if ((word & 0x0fffffff) == 0x01a0f00e) /* mov pc, lr */
        instruction->flow = ARM_LEAVE;
    else if ((word & 0x0ffffff0) == 0x008ff100) /* add pc, pc, INDEX, lsl #2 */
        jump_by_table(instruction, ARM_TABLE_JUMPS, pc);
    else if ((word & 0x0ffff010) == 0x008ff000 && bits(word, 0, 4) != ARM_IP)
        set_flow(instruction, ARM_JUMP, pc); /* into an unrolled loop; a veneer would use ip */
    else if (bits(word, 21, 4) == OPCODE_MOV)
        jump_by_table(instruction, ARM_TABLE_ADDRESSES, 0);
    else
        jump_by_table(instruction, bits(word, 4, 8) == 0 ? ARM_TABLE_OFFSETS : ARM_NO_TABLE, 0);
}

static void decode_arithmetic(struct arm_instruction *instruction, uint32_t pc, uint32_t word)
{
    const unsigned opcode = bits(word, 21, 4), to = bits(word, 12, 4);
    const bool has_constant = bits(word, 25, 1);
    const uint32_t constant = rotate_right(bits(word, 0, 8), 2 * bits(word, 8, 4));
    if (opcode >= OPCODE_TST && opcode < OPCODE_ORR) {
        if (opcode == OPCODE_CMP)
            compare(instruction, has_constant ? constant : UINT32_MAX);
    } else if (to == ARM_PC) {
        compute_pc(instruction, pc, word);
    } else if (has_constant && (opcode == OPCODE_ADD || opcode == OPCODE_SUB)) {
        decode_copy(instruction, pc, to, bits(word, 16, 4),
                    opcode == OPCODE_ADD ? constant : -constant);
    } else if (!has_constant && opcode == OPCODE_MOV && bits(word, 4, 8) == 0) {
        decode_copy(instruction, pc, to, bits(word, 0, 4), 0);
    } else {
        overwrite(instruction, to);
    }
}

static void decode_miscellaneous(struct arm_instruction *instruction, uint32_t word)
{
    const unsigned kind = bits(word, 4, 4), variant = bits(word, 21, 2);
    if ((word & 0x0ffffff0) == 0x012fff10) { /* bx */
        if (bits(word, 0, 4) == ARM_LR)
            instruction->flow = ARM_LEAVE;
        else
            jump_by_table(instruction, ARM_TABLE_OFFSETS, 0);
    } else if ((word & 0x0ffffff0) == 0x012fff30) { /* blx */
        instruction->flow = ARM_CALL;
    } else if (kind >= 8) { /* multiplications of halfwords */
        overwrite(instruction, bits(word, 16, 4));
        overwrite(instruction, variant == 2 ? bits(word, 12, 4) : ARM_PC);
    } else if (kind == 7) { /* bkpt */
        instruction->flow = ARM_TRAP;
    } else if (kind == 2 || kind == 3 || kind == 6) {
        instruction->flow = ARM_UNDEFINED;
    } else { /* mrs, clz, crc32, qadd; msr has the pc there */
        overwrite(instruction, bits(word, 12, 4));
    }
}

static void decode_multiply_or_exclusive(struct arm_instruction *instruction, uint32_t word)
{
    const unsigned second = bits(word, 12, 4);
    if (bits(word, 24, 1)) {
        overwrite(instruction, second);
        if (bits(word, 20, 4) == 0xb) /* ldrexd */
            overwrite(instruction, MINIMUM(second + 1, (unsigned)ARM_PC));
        return;
    }
    overwrite(instruction, bits(word, 16, 4));
    if (bits(word, 23, 1) || bits(word, 21, 3) == 2) /* the result has two words */
        overwrite(instruction, second);
}

static void decode_indexed(struct arm_instruction *instruction, struct single_transfer single)
{
    if (single.how.writes_back || !single.how.is_before)
        overwrite(instruction, single.base);
    if (single.how.is_load) {
        overwrite(instruction, single.first);
        overwrite(instruction, single.bytes > WORD ? single.second : ARM_PC);
    }
}

/* Halfwords, signed bytes and pairs. */
static void decode_extra_transfer(struct arm_instruction *instruction, uint32_t pc, uint32_t word)
{
    struct single_transfer single = {addressing_of(word), bits(word, 16, 4),
                                     bits(word, 8, 4) << 4 | bits(word, 0, 4), .bytes = 2,
                                     .first = bits(word, 12, 4)};
    if (!single.how.is_load && bits(word, 6, 1)) {
        single.how.is_load = !bits(word, 5, 1);
        single.bytes = 2 * WORD;
        single.second = single.first | 1;
    }
    if (bits(word, 22, 1))
        decode_single(instruction, pc, single);
    else
        decode_indexed(instruction, single);
}

static void decode_transfer(struct arm_instruction *instruction, uint32_t pc, uint32_t word)
{
    const struct single_transfer single = {addressing_of(word), bits(word, 16, 4),
                                           bits(word, 0, 12), bits(word, 22, 1) ? 1 : WORD,
                                           .first = bits(word, 12, 4)};
    if (!bits(word, 25, 1)) {
        decode_single(instruction, pc, single);
        return;
    }
    decode_indexed(instruction, single);
    if (single.how.is_load && single.first == ARM_PC)
        jump_by_table(instruction, ARM_TABLE_ADDRESSES, single.base == ARM_PC ? pc : 0);
}

static void decode_media(struct arm_instruction *instruction, uint32_t word)
{
    const unsigned kind = bits(word, 20, 5);
    if (kind == 0x1f && bits(word, 5, 3) == 7) { /* udf */
        instruction->flow = ARM_TRAP;
    } else if (kind >= 0x10 && kind <= 0x18) { /* multiplications, divisions, usad8 */
        overwrite(instruction, bits(word, 16, 4));
        overwrite(instruction, kind == 0x14 ? bits(word, 12, 4) : ARM_PC);
    } else {
        overwrite(instruction, bits(word, 12, 4));
    }
}

static uint32_t branch_target(uint32_t pc, uint32_t word)
{
    return pc + sign_extend(bits(word, 0, 24), 24) * WORD;
}

static void decode_unconditional(struct arm_instruction *instruction, uint32_t pc, uint32_t word)
{
    const unsigned group = bits(word, 24, 4);
    if (group / 2 == 5) /* blx */
        set_flow(instruction, ARM_CALL, branch_target(pc, word) + bits(word, 24, 1) * 2 + 1);
    else if (group == 4 && !bits(word, 20, 1))
        decode_vector_transfer(instruction, word);
    else if (group >= 0xc && group < 0xf)
        decode_coprocessor(instruction, pc, word);
    else if (group == 0 || group > 7) /* the rest are vector arithmetic, hints and barriers */
        instruction->flow = ARM_UNDEFINED;
}

static void decode_conditional(struct arm_instruction *instruction, uint32_t pc, uint32_t word)
{
    const unsigned group = bits(word, 25, 3);
    const bool is_in_place_of_test = (word & 0x01900000) == 0x01000000;
    if (group == 0 && bits(word, 4, 4) == 9)
        decode_multiply_or_exclusive(instruction, word);
    else if (group == 0 && (word & 0x90) == 0x90)
        decode_extra_transfer(instruction, pc, word);
    else if (group == 0 && is_in_place_of_test)
        decode_miscellaneous(instruction, word);
    else if (group == 1 && is_in_place_of_test) /* movw, movt; msr and hints have the pc there */
        overwrite(instruction, bits(word, 12, 4));
    else if (group <= 1)
        decode_arithmetic(instruction, pc, word);
    else if (group == 3 && bits(word, 4, 1))
        decode_media(instruction, word);
    else if (group <= 3)
        decode_transfer(instruction, pc, word);
    else if (group == 4 && bits(word, 22, 1)) /* only for a kernel */
        instruction->flow = ARM_UNDEFINED;
    else if (group == 4)
        decode_multiple(instruction, addressing_of(word), bits(word, 16, 4), bits(word, 0, 16));
    else if (group == 5)
        set_flow(instruction, bits(word, 24, 1) ? ARM_CALL : ARM_JUMP, branch_target(pc, word));
    else if (bits(word, 24, 4) == 15) /* svc */
        overwrite(instruction, 0);
    else
        decode_coprocessor(instruction, pc, word);
}

static uint8_t flow_of(uint32_t word)
{
    struct arm_instruction instruction = {0};
    decode_conditional(&instruction, 0, word);
    return instruction.flow;
}

/* An epilogue may be several instructions with one condition, of which all run or none. */
static unsigned conditional_run_bytes(const uint8_t code[ARM_WINDOW_BYTES])
{
    unsigned bytes = WORD;
    while (bytes < ARM_WINDOW_BYTES && flow_of(word_at(code + bytes - WORD)) == ARM_NEXT &&
           word_at(code + bytes) >> 28 == word_at(code) >> 28)
        bytes += WORD;
    return bytes;
}

void decode_arm(const uint8_t code[ARM_WINDOW_BYTES], uint32_t pc,
                struct arm_instruction *instruction)
{
    const uint32_t word = word_at(code), next = word_at(code + WORD);
    const unsigned condition = word >> 28;
    if (condition > CONDITION_ALWAYS) {
        decode_unconditional(instruction, pc, word);
    } else if (word == MOV_LR_PC && flow_of(next) == ARM_COMPUTED_JUMP) { /* a call, before blx */
        instruction->length = 2 * WORD;
        instruction->flow = ARM_CALL;
    } else {
        decode_conditional(instruction, pc, word);
    }
    if (condition < CONDITION_ALWAYS &&
        (instruction->flow != ARM_NEXT || arm_writes(instruction, ARM_SP)))
        set_condition(instruction, condition, conditional_run_bytes(code));
}
