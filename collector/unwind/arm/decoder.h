/* What one ARM or Thumb instruction does to the flow of control and to the general registers. An
 * address of Thumb code has its lowest bit set. This compiles for any processor. */
#pragma once

#include "collector/base/common.h"

enum { ARM_R7 = 7, ARM_R11 = 11, ARM_IP, ARM_SP, ARM_LR, ARM_PC, ARM_REGISTERS };

enum { ARM_WINDOW_BYTES = 32 };

enum arm_flow {
    ARM_NEXT,
    ARM_JUMP,          /* to `target` */
    ARM_CALL,          /* of `target`, or through a register if that is 0 */
    ARM_LEAVE,         /* returns, or jumps to a function that will, to what is then in lr */
    ARM_COMPUTED_JUMP, /* within the function, or to another */
    ARM_TRAP,
    ARM_UNDEFINED, /* no program has it */
};

/* What a computed jump's table would hold. */
enum arm_table {
    ARM_NO_TABLE,
    ARM_TABLE_BYTES,     /* distances from the table, in halfwords */
    ARM_TABLE_HALFWORDS, /* likewise */
    ARM_TABLE_OFFSETS,   /* in bytes */
    ARM_TABLE_ADDRESSES,
    ARM_TABLE_JUMPS, /* instructions */
};

struct arm_instruction {
    uint8_t length;
    uint8_t flow; /* enum arm_flow */
    /* If a condition fails, this many bytes are passed over, from the instruction's first. */
    uint8_t conditional_bytes;
    bool tests_bound; /* that condition is "higher", or its opposite */
    uint8_t table;    /* enum arm_table */
    uint32_t target;  /* of a computed jump, its table; 0 if the instruction does not name it */

    /* These three happen at once. A load of the pc that leaves counts as one of lr. */
    struct {
        uint8_t count;
        bool is_load;
        uint8_t base;
        int32_t offset; /* of the first word */
        uint8_t registers[ARM_REGISTERS];
    } transfer;
    struct {
        bool is_present;
        uint8_t to;
        uint8_t from;
        int32_t offset;
    } copy;
    uint16_t overwritten; /* a bit for each register that gets some other value */

    uint32_t constant;      /* an address near the pc that it reads or takes, or 0 */
    uint8_t constant_bytes; /* 0 if it only takes it */
    bool compares;          /* a register with `compared` */
    uint32_t compared;
};

static inline bool arm_is_thumb(uint32_t address)
{
    return address & 1;
}

void arm_decode(const uint8_t code[ARM_WINDOW_BYTES], uint32_t address,
                struct arm_instruction *instruction);

static inline bool arm_writes(const struct arm_instruction *instruction, unsigned reg)
{
    bool writes = instruction->overwritten >> reg & 1 ||
                  (instruction->copy.is_present && instruction->copy.to == reg);
    for (size_t i = 0; instruction->transfer.is_load && i < instruction->transfer.count; i++)
        writes |= instruction->transfer.registers[i] == reg;
    return writes;
}

/* By how much it lowers the stack pointer, or else 0. */
static inline uint32_t arm_pushed_bytes(const struct arm_instruction *instruction)
{
    return instruction->copy.is_present && instruction->copy.to == ARM_SP &&
                   instruction->copy.from == ARM_SP && instruction->copy.offset < 0
               ? -(uint32_t)instruction->copy.offset
               : 0;
}

static inline bool arm_pushes_lr(const struct arm_instruction *instruction)
{
    const size_t count = instruction->transfer.count;
    return arm_pushed_bytes(instruction) != 0 && count > 0 &&
           instruction->transfer.registers[count - 1] == ARM_LR;
}
