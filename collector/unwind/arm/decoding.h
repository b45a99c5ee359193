/* What the decoders of the two instruction sets share. `pc` is what the instruction reads there. */
#pragma once

#include "collector/unwind/arm/decoder.h"

enum { CONDITION_HIGHER = 8, CONDITION_ALWAYS = 14 };

/* The bits P, U, W and L of a load or a store. */
struct addressing {
    bool is_before;
    bool is_up;
    bool writes_back;
    bool is_load;
};

static inline uint32_t bits(uint32_t word, unsigned lowest, unsigned count)
{
    return word >> lowest & ((UINT32_C(1) << count) - 1);
}

static inline uint32_t sign_extend(uint32_t value, unsigned count)
{
    const uint32_t sign = UINT32_C(1) << (count - 1);
    return (value ^ sign) - sign;
}

static inline uint32_t rotate_right(uint32_t value, unsigned count)
{
    return value >> count | value << (-count & 31);
}

/* Both sets have these bits in the same places. */
static inline struct addressing addressing_of(uint32_t word)
{
    return (struct addressing){bits(word, 24, 1), bits(word, 23, 1), bits(word, 21, 1),
                               bits(word, 20, 1)};
}

static inline void overwrite(struct arm_instruction *instruction, unsigned reg)
{
    if (reg != ARM_PC)
        instruction->overwritten |= (uint16_t)(1U << reg);
}

static inline void set_flow(struct arm_instruction *instruction, enum arm_flow flow,
                            uint32_t target)
{
    instruction->flow = (uint8_t)flow;
    instruction->target = target;
}

static inline void jump_by_table(struct arm_instruction *instruction, enum arm_table table,
                                 uint32_t address)
{
    set_flow(instruction, ARM_COMPUTED_JUMP, address);
    instruction->table = (uint8_t)table;
}

static inline void set_condition(struct arm_instruction *instruction, unsigned condition,
                                 unsigned bytes)
{
    instruction->conditional_bytes = (uint8_t)bytes;
    instruction->tests_bound = (condition & ~1U) == CONDITION_HIGHER;
}

static inline void compare(struct arm_instruction *instruction, uint32_t constant)
{
    instruction->compares = true;
    instruction->compared = constant;
}

/* to = from + offset */
void decode_copy(struct arm_instruction *instruction, uint32_t pc, unsigned to, unsigned from,
                 uint32_t offset);

/* A load or store at a constant distance from `base`. Of 8 bytes, it is of `first` and `second`. */
struct single_transfer {
    struct addressing how;
    unsigned base;
    uint32_t distance;
    unsigned bytes;
    unsigned first;
    unsigned second;
};

void decode_single(struct arm_instruction *instruction, uint32_t pc, struct single_transfer single);
void decode_multiple(struct arm_instruction *instruction, struct addressing how, unsigned base,
                     uint32_t list);
/* Floating point too. `word` is as ARM has it; Thumb differs only in the condition's place. */
void decode_coprocessor(struct arm_instruction *instruction, uint32_t pc, uint32_t word);
/* The same for the vector unit's loads and stores. */
void decode_vector_transfer(struct arm_instruction *instruction, uint32_t word);

void decode_arm(const uint8_t code[ARM_WINDOW_BYTES], uint32_t pc,
                struct arm_instruction *instruction);
void decode_thumb(const uint8_t code[ARM_WINDOW_BYTES], uint32_t pc,
                  struct arm_instruction *instruction);
