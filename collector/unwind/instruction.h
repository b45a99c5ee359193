/* What one machine instruction does to the flow of control and to the general registers, in terms
 * that fit any processor. Registers have their DWARF numbers. */
#pragma once

#include "collector/unwind/arch.h"

enum { INSTRUCTION_WINDOW_BYTES = 32, EFFECTS_MAX = 3, NO_REGISTER = UINT8_MAX };

enum flow {
    FLOW_NEXT,
    FLOW_BRANCH,        /* to `target`, or to the next */
    FLOW_JUMP,          /* to `target` */
    FLOW_COMPUTED_JUMP, /* within the function, or to another */
    FLOW_CALL,          /* its effects are those that remain once it has returned */
    FLOW_LEAVE,         /* returns, or jumps to another function through a slot */
    FLOW_TRAP,
    FLOW_DATA, /* no program has such an instruction, but constants and unused memory read as one */
};

enum effect_kind {
    EFFECT_COPY,  /* reg = base + offset */
    EFFECT_LOAD,  /* reg = the word at base + offset */
    EFFECT_STORE, /* the word at base + offset = reg, which may be NO_REGISTER */
};

struct effect {
    uint8_t kind; /* enum effect_kind */
    uint8_t reg;
    uint8_t base;
    int32_t offset;
};

struct instruction {
    uint8_t length;
    uint8_t flow; /* enum flow */
    uint8_t effect_count;
    struct effect effects[EFFECTS_MAX]; /* in order */
    uint64_t overwritten;               /* a bit for each register that gets some other value */
    uint64_t target;
};

struct calling_convention {
    bool has_decoder;
    uint8_t stack_alignment; /* of the stack pointer at a call, in compiled code */
    struct rule at_entry;    /* holds at a function's first instruction, and where it leaves */
};

extern const struct calling_convention arch_convention;

/* False if the bytes, which are at `address`, are no instruction that it knows. */
bool arch_decode(const uint8_t code[INSTRUCTION_WINDOW_BYTES], uint64_t address,
                 struct instruction *instruction);

/* These two are given the bytes that come just before `end`. */
enum { PRECEDING_BYTES = 24 };
/* Whether they are the C library's first call in a process or a thread. */
bool arch_is_outermost_call(const uint8_t code[PRECEDING_BYTES]);
/* The address that their last instruction would put in a register, or 0 if it is no such one. */
uint64_t arch_address_taken(const uint8_t code[PRECEDING_BYTES], uint64_t end);
