/* The Thumb instruction set, T32. An instruction in an IT block is decoded as if it were outside:
 * the IT instruction says how much may be passed over. */
#include "collector/unwind/arm/decoding.h"

enum { HALFWORD = 2, WORD = 4, FIRST_WIDE = 0xe800 };

static uint32_t halfword_at(const uint8_t *code)
{
    return code[0] | (uint32_t)code[1] << 8;
}

static unsigned length_at(const uint8_t *code)
{
    return halfword_at(code) >= FIRST_WIDE ? WORD : HALFWORD;
}

static void jump(struct arm_instruction *instruction, uint32_t target, unsigned condition)
{
    set_flow(instruction, ARM_JUMP, target + 1);
    if (condition != CONDITION_ALWAYS)
        set_condition(instruction, condition, instruction->length);
}

static void decode_narrow_arithmetic(struct arm_instruction *instruction, uint32_t half)
{
    const unsigned low = bits(half, 0, 3), high = bits(half, 8, 3), kind = bits(half, 11, 3);
    const uint32_t small = bits(half, 6, 3), large = bits(half, 0, 8);
    if (half >> 6 == 0) /* movs */
        decode_copy(instruction, 0, low, bits(half, 3, 3), 0);
    else if (half >> 10 == 7) /* adds, subs */
        decode_copy(instruction, 0, low, bits(half, 3, 3), bits(half, 9, 1) ? -small : small);
    else if (kind < 4)
        overwrite(instruction, low);
    else if (kind == 4)
        overwrite(instruction, high);
    else if (kind == 5)
        compare(instruction, large);
    else
        decode_copy(instruction, 0, high, high, kind == 7 ? -large : large);
}

/* Those that reach every register: add, cmp, mov, bx and blx. */
static void decode_special(struct arm_instruction *instruction, uint32_t pc, uint32_t half)
{
    enum { ADD, CMP, MOV, BX };
    const unsigned kind = bits(half, 8, 2), from = bits(half, 3, 4);
    const unsigned to = bits(half, 7, 1) << 3 | bits(half, 0, 3);
    if (kind == CMP)
        compare(instruction, UINT32_MAX);
    else if (kind == BX && bits(half, 0, 3) != 0)
        instruction->flow = ARM_UNDEFINED;
    else if (kind == BX && bits(half, 7, 1))
        instruction->flow = ARM_CALL;
    else if (kind == BX && from == ARM_PC) /* a veneer changes to ARM */
        set_flow(instruction, ARM_JUMP, pc / WORD * WORD);
    else if (from == ARM_LR && (kind == BX || (kind == MOV && to == ARM_PC)))
        instruction->flow = ARM_LEAVE;
    else if (kind == BX)
        jump_by_table(instruction, ARM_TABLE_OFFSETS, 0);
    else if (to == ARM_PC)
        jump_by_table(instruction, kind == MOV ? ARM_TABLE_JUMPS : ARM_NO_TABLE, 0);
    else if (kind == MOV && from != ARM_PC)
        decode_copy(instruction, pc, to, from, 0);
    else
        overwrite(instruction, to);
}

static void decode_if_then(const uint8_t *code, struct arm_instruction *instruction, uint32_t half)
{
    unsigned bytes = HALFWORD;
    for (uint32_t mask = bits(half, 0, 4); mask != 0; mask = bits(mask << 1, 0, 4))
        bytes += length_at(code + bytes);
    set_condition(instruction, bits(half, 4, 4), bytes);
}

static void decode_narrow_miscellaneous(const uint8_t *code, uint32_t pc,
                                        struct arm_instruction *instruction, uint32_t half)
{
    static const struct addressing push = {.is_before = true, .writes_back = true};
    static const struct addressing pop = {.is_up = true, .writes_back = true, .is_load = true};
    const unsigned kind = bits(half, 8, 4);
    const uint32_t distance = bits(half, 0, 7) * WORD, list = bits(half, 0, 8);
    if (kind == 0)
        decode_copy(instruction, pc, ARM_SP, ARM_SP, bits(half, 7, 1) ? -distance : distance);
    else if ((kind & 5) == 1) /* cbz, cbnz */
        jump(instruction, pc + (bits(half, 9, 1) << 6 | bits(half, 3, 5) << 1), 0);
    else if (kind == 2 || kind == 10) /* extensions and reversals */
        overwrite(instruction, bits(half, 0, 3));
    else if (kind / 2 == 2)
        decode_multiple(instruction, push, ARM_SP, list | (kind & 1) << ARM_LR);
    else if (kind / 2 == 6)
        decode_multiple(instruction, pop, ARM_SP, list | (kind & 1) << ARM_PC);
    else if (kind == 14) /* bkpt */
        instruction->flow = ARM_TRAP;
    else if (kind == 15 && bits(half, 0, 4) != 0)
        decode_if_then(code, instruction, half);
    else if (kind != 15 && (half & 0xfff7) != 0xb650) /* hints, setend */
        instruction->flow = ARM_UNDEFINED;
}

static void transfer_word(struct arm_instruction *instruction, uint32_t pc, uint32_t half,
                          unsigned reg, unsigned base, uint32_t words)
{
    const struct addressing how = {.is_before = true, .is_up = true, .is_load = bits(half, 11, 1)};
    decode_single(instruction, pc,
                  (struct single_transfer){how, base, words * WORD, WORD, .first = reg});
}

static void decode_narrow(const uint8_t *code, uint32_t pc, struct arm_instruction *instruction)
{
    const uint32_t half = halfword_at(code), byte = bits(half, 0, 8);
    const unsigned group = half >> 12, low = bits(half, 0, 3), high = bits(half, 8, 3);
    const bool is_load = bits(half, 11, 1);
    const unsigned operation = bits(half, 6, 4), condition = bits(half, 8, 4);
    if (group < 4)
        decode_narrow_arithmetic(instruction, half);
    else if (half >> 6 == 0x10a)
        compare(instruction, UINT32_MAX);
    else if (half >> 10 == 0x10) /* all but tst and cmn */
        overwrite(instruction, operation == 8 || operation == 11 ? ARM_PC : low);
    else if (half >> 10 == 0x11)
        decode_special(instruction, pc, half);
    else if (group == 4 || group == 9)
        transfer_word(instruction, pc, half, high, group == 4 ? ARM_PC : ARM_SP, byte);
    else if (group == 6)
        transfer_word(instruction, pc, half, low, bits(half, 3, 3), bits(half, 6, 5));
    else if (group <= 8) /* by an index, or of less than a word */
        overwrite(instruction, is_load || half >> 9 == 0x2b ? low : ARM_PC);
    else if (group == 10)
        decode_copy(instruction, pc, high, is_load ? ARM_SP : ARM_PC, byte * WORD);
    else if (group == 11)
        decode_narrow_miscellaneous(code, pc, instruction, half);
    else if (group == 12)
        decode_multiple(instruction,
                        (struct addressing){false, true, !is_load || !bits(byte, high, 1), is_load},
                        high, byte);
    else if (group == 14)
        jump(instruction, pc + sign_extend(bits(half, 0, 11), 11) * HALFWORD, CONDITION_ALWAYS);
    else if (condition == 14) /* udf */
        instruction->flow = ARM_TRAP;
    else if (condition == 15) /* svc */
        overwrite(instruction, 0);
    else
        jump(instruction, pc + sign_extend(byte, 8) * HALFWORD, condition);
}

/* From here on, `word` has the first halfword above the second. */

static void decode_pair_or_exclusive(struct arm_instruction *instruction, uint32_t pc,
                                     uint32_t word)
{
    const struct addressing how = addressing_of(word);
    const unsigned base = bits(word, 16, 4), first = bits(word, 12, 4), second = bits(word, 8, 4);
    if (how.is_before || how.writes_back) {
        decode_single(
            instruction, pc,
            (struct single_transfer){how, base, bits(word, 0, 8) * WORD, 2 * WORD, first, second});
    } else if (!how.is_load) { /* strex and its like */
        overwrite(instruction, how.is_up ? bits(word, 0, 4) : second);
    } else if (how.is_up && bits(word, 5, 3) == 0) { /* tbb, tbh */
        const enum arm_table table = bits(word, 4, 1) ? ARM_TABLE_HALFWORDS : ARM_TABLE_BYTES;
        jump_by_table(instruction, base == ARM_PC ? table : ARM_NO_TABLE, pc);
    } else { /* ldrex and its like */
        overwrite(instruction, first);
        overwrite(instruction, second);
    }
}

static uint32_t expand_constant(uint32_t code)
{
    static const uint32_t patterns[] = {1, 0x00010001, 0x01000100, 0x01010101};
    return code >> 10 == 0 ? bits(code, 0, 8) * patterns[code >> 8]
                           : rotate_right(0x80 | bits(code, 0, 7), code >> 7);
}

static void decode_with_constant(struct arm_instruction *instruction, uint32_t pc, uint32_t word)
{
    enum { ADD = 8, SUB = 13, ADDW = 16, SUBW = 21 };
    const unsigned opcode = bits(word, 21, 5), to = bits(word, 8, 4), from = bits(word, 16, 4);
    const uint32_t code = bits(word, 26, 1) << 11 | bits(word, 12, 3) << 8 | bits(word, 0, 8);
    const uint32_t constant = opcode < ADDW ? expand_constant(code) : code;
    if (to == ARM_PC && opcode == SUB)
        compare(instruction, constant);
    else if (to != ARM_PC && (opcode == ADD || opcode == ADDW))
        decode_copy(instruction, pc, to, from, constant);
    else if (to != ARM_PC && (opcode == SUB || opcode == SUBW))
        decode_copy(instruction, pc, to, from, -constant);
    else
        overwrite(instruction, to);
}

static void decode_with_register(struct arm_instruction *instruction, uint32_t word)
{
    const unsigned to = bits(word, 8, 4), from = bits(word, 0, 4);
    if (bits(word, 15, 1))
        instruction->flow = ARM_UNDEFINED;
    else if ((word & 0xfff00f00) == 0xebb00f00)
        compare(instruction, UINT32_MAX);
    else if ((word & 0xffef70f0) == 0xea4f0000 && to != ARM_PC && from != ARM_PC) /* mov */
        decode_copy(instruction, 0, to, from, 0);
    else
        overwrite(instruction, to);
}

static void decode_control(struct arm_instruction *instruction, uint32_t pc, uint32_t word)
{
    const uint32_t sign = bits(word, 26, 1), j1 = bits(word, 13, 1), j2 = bits(word, 11, 1);
    const uint32_t far = sign << 23 | (j1 ^ sign ^ 1) << 22 | (j2 ^ sign ^ 1) << 21 |
                         bits(word, 16, 10) << 11 | bits(word, 0, 11);
    const uint32_t near =
        sign << 19 | j2 << 18 | j1 << 17 | bits(word, 16, 6) << 11 | bits(word, 0, 11);
    const uint32_t target = pc + sign_extend(far, 24) * HALFWORD;
    const bool calls = bits(word, 14, 1), stays_thumb = bits(word, 12, 1);
    if (calls && (stays_thumb || !bits(word, 0, 1)))
        set_flow(instruction, ARM_CALL, stays_thumb ? target + 1 : target / WORD * WORD);
    else if (stays_thumb)
        jump(instruction, target, CONDITION_ALWAYS);
    else if (!calls && bits(word, 22, 4) < CONDITION_ALWAYS)
        jump(instruction, pc + sign_extend(near, 20) * HALFWORD, bits(word, 22, 4));
    else if ((word & 0xfff0f000) == 0xf7f0a000) /* udf */
        instruction->flow = ARM_TRAP;
    else if (calls || sign)
        instruction->flow = ARM_UNDEFINED;
    else if (bits(word, 21, 2) == 3) /* mrs; the rest are msr, hints and barriers */
        overwrite(instruction, bits(word, 8, 4));
}

static void decode_wide_transfer(struct arm_instruction *instruction, uint32_t pc, uint32_t word)
{
    struct single_transfer single = {{true, bits(word, 23, 1), false, bits(word, 20, 1)},
                                     bits(word, 16, 4),
                                     bits(word, 0, 12),
                                     1U << bits(word, 21, 2),
                                     .first = bits(word, 12, 4)};
    if (single.bytes > WORD) {
        instruction->flow = ARM_UNDEFINED;
    } else if (single.how.is_up || single.base == ARM_PC) {
        decode_single(instruction, pc, single);
    } else if (bits(word, 11, 1)) {
        single.how = (struct addressing){bits(word, 10, 1), bits(word, 9, 1), bits(word, 8, 1),
                                         single.how.is_load};
        single.distance = bits(word, 0, 8);
        decode_single(instruction, pc, single);
    } else if (single.how.is_load && single.first == ARM_PC && single.bytes == WORD) {
        jump_by_table(instruction, ARM_TABLE_ADDRESSES, 0);
    } else if (single.how.is_load) {
        overwrite(instruction, single.first);
    }
}

static void decode_wide(struct arm_instruction *instruction, uint32_t pc, uint32_t word)
{
    const unsigned top = word >> 24;
    const struct addressing how = addressing_of(word);
    if (top <= 0xe9 && bits(word, 22, 1))
        decode_pair_or_exclusive(instruction, pc, word);
    else if (top <= 0xe9 && how.is_before == how.is_up) /* only for a kernel */
        instruction->flow = ARM_UNDEFINED;
    else if (top <= 0xe9)
        decode_multiple(instruction, how, bits(word, 16, 4), bits(word, 0, 16));
    else if (top <= 0xeb)
        decode_with_register(instruction, word);
    else if ((top & 0xef) == 0xef)
        return; /* vector arithmetic */
    else if ((top & 0xec) == 0xec)
        decode_coprocessor(instruction, pc, word);
    else if (top < 0xf8 && bits(word, 15, 1))
        decode_control(instruction, pc, word);
    else if (top < 0xf8)
        decode_with_constant(instruction, pc, word);
    else if (top == 0xf9 && !how.is_load)
        decode_vector_transfer(instruction, word);
    else if (top <= 0xf9)
        decode_wide_transfer(instruction, pc, word);
    else { /* other arithmetic, where a long multiplication has a second result */
        overwrite(instruction, bits(word, 8, 4));
        overwrite(instruction, top == 0xfb && bits(word, 23, 1) ? bits(word, 12, 4) : ARM_PC);
    }
}

void decode_thumb(const uint8_t code[ARM_WINDOW_BYTES], uint32_t pc,
                  struct arm_instruction *instruction)
{
    instruction->length = (uint8_t)length_at(code);
    if (instruction->length == HALFWORD)
        decode_narrow(code, pc, instruction);
    else
        decode_wide(instruction, pc, halfword_at(code) << 16 | halfword_at(code + HALFWORD));
}
