/* The few AArch64 instructions that the unwinder recognizes.
 *
 * A leaf function has no frame record, nor has any other before its prologue or after its epilogue;
 * the return address is then in the link register. Where there is no table to say which is the
 * case, what the code does next with that register shows it. */
#include "collector/unwind/arch.h"

#include "collector/unwind/code_rules.h"

#include <string.h>

enum { INSTRUCTION_BYTES = 4, FOLLOWED_INSTRUCTIONS_MAX = 1024, PLT_HEADER_INSTRUCTIONS = 5 };

#define MOV_X8_RT_SIGRETURN 0xd2801168U
#define SVC 0xd4000001U
#define BR_X16 0xd61f0200U
#define BR_X17 0xd61f0220U
#define PUSH_X16_X30 0xa9bf7bf0U /* begins a PLT's header */

const struct code_rules *const arch_code_rules = NULL;

bool arch_is_signal_return(const uint8_t code[CODE_WINDOW_BYTES])
{
    static const uint32_t stub[] = {MOV_X8_RT_SIGRETURN, SVC};
    return memcmp(code, stub, sizeof stub) == 0;
}

/* 0, which is no instruction, if it cannot be read. */
static uint32_t fetch(const struct code *code, uint64_t address)
{
    uint64_t word;
    return code->read(code->context, address / sizeof word * sizeof word, &word)
               ? (uint32_t)(word >> address % sizeof word * 8)
               : 0;
}

static unsigned field(uint32_t instruction, unsigned lowest, unsigned bits)
{
    return instruction >> lowest & ((1U << bits) - 1);
}

static uint64_t branch_target(uint32_t instruction, uint64_t address, unsigned lowest,
                              unsigned bits)
{
    const uint64_t sign = UINT64_C(1) << (bits - 1);
    return address + ((field(instruction, lowest, bits) ^ sign) - sign) * INSTRUCTION_BYTES;
}

/* 0 unless it is a conditional branch. */
static uint64_t conditional_target(uint32_t instruction, uint64_t address)
{
    if ((instruction & 0xff000000) == 0x54000000 || /* b.cond */
        (instruction & 0x7e000000) == 0x34000000)   /* cbz, cbnz */
        return branch_target(instruction, address, 5, 19);
    if ((instruction & 0x7e000000) == 0x36000000) /* tbz, tbnz */
        return branch_target(instruction, address, 5, 14);
    return 0;
}

static bool is_pair_transfer(uint32_t instruction)
{
    return (instruction & 0x3a000000) == 0x28000000;
}

static bool is_single_transfer(uint32_t instruction)
{
    return (instruction & 0x3a000000) == 0x38000000;
}

static bool transfers_link_register(uint32_t instruction)
{
    const bool pair = is_pair_transfer(instruction);
    const bool vector = field(instruction, 26, 1);
    return (pair || is_single_transfer(instruction)) && !vector &&
           (field(instruction, 0, 5) == REGISTER_EXTRA ||
            (pair && field(instruction, 10, 5) == REGISTER_EXTRA));
}

static bool moves_stack_pointer(uint32_t instruction)
{
    const bool writes_back = is_pair_transfer(instruction)
                                 ? field(instruction, 23, 1)
                                 : (instruction & 0x3b200400) == 0x38000400;
    const bool computes = (instruction & 0xbf000000) == 0x91000000 || /* add, sub a constant */
                          (instruction & 0xbfe00000) == 0x8b200000 || /* add, sub a register */
                          (instruction & 0xffa0f800) == 0x04205000;   /* addvl, addpl */
    return (writes_back && field(instruction, 5, 5) == REGISTER_SP) ||
           (computes && field(instruction, 0, 5) == REGISTER_SP);
}

enum verdict {
    GOES_ON,
    JUMPS_UNSEEN,
    LEAVES,       /* returns, or jumps to a function that will */
    BUILDS_FRAME, /* is about to save the link register, or to point at where it did */
    HAS_FRAME,    /* calls, or reloads the link register */
};

static enum verdict judge(uint32_t previous, uint32_t instruction)
{
    /* A jump table's entry is added to a base just before the jump; a stub's target is not. */
    const bool stub = (instruction == BR_X16 || instruction == BR_X17) && previous >> 24 != 0x8b;
    if ((instruction & 0xfffff000) == 0xd65f0000 || /* ret, retaa, retab */
        stub || instruction == PUSH_X16_X30)
        return LEAVES;
    if ((instruction & 0xfc000000) == 0x94000000 || /* bl */
        (instruction & 0xfefff000) == 0xd63f0000)   /* blr */
        return HAS_FRAME;
    if (transfers_link_register(instruction))
        return field(instruction, 22, 1) ? HAS_FRAME : BUILDS_FRAME;
    if ((instruction & 0xff8003ff) == 0x910003fd) /* add x29, sp, a constant */
        return BUILDS_FRAME;
    if ((instruction & 0xfefff000) == 0xd61f0000 || /* br */
        (instruction & 0xffe00000) == 0xd4200000 || /* brk */
        instruction >> 16 == 0)                     /* udf */
        return JUMPS_UNSEEN;
    return GOES_ON;
}

/* Passes conditional branches by, and comes back to the farthest to get out of a loop. */
static enum verdict follow(const struct code *code, uint64_t address, bool *stack_moves)
{
    uint64_t way_out = 0;
    for (int i = 0; i < FOLLOWED_INSTRUCTIONS_MAX; i++) {
        const uint32_t instruction = fetch(code, address);
        const enum verdict verdict = judge(fetch(code, address - INSTRUCTION_BYTES), instruction);
        if (verdict != GOES_ON && (verdict != JUMPS_UNSEEN || way_out <= address))
            return verdict;
        *stack_moves |= moves_stack_pointer(instruction);
        way_out = MAXIMUM(way_out, conditional_target(instruction, address));
        const uint64_t next = (instruction & 0xfc000000) == 0x14000000 /* b */
                                  ? branch_target(instruction, address, 0, 26)
                                  : address + INSTRUCTION_BYTES;
        const bool stuck = verdict == JUMPS_UNSEEN || next <= address;
        address = stuck && way_out > address ? way_out : next;
    }
    return JUMPS_UNSEEN;
}

static bool is_in_plt_header(const struct code *code, uint64_t address)
{
    for (uint64_t back = 1; back < PLT_HEADER_INSTRUCTIONS; back++)
        if (fetch(code, address - back * INSTRUCTION_BYTES) == PUSH_X16_X30)
            return true;
    return false;
}

static bool is_in_signal_return(const struct code *code, uint64_t address)
{
    if (fetch(code, address) == SVC)
        address -= INSTRUCTION_BYTES;
    return fetch(code, address) == MOV_X8_RT_SIGRETURN &&
           fetch(code, address + INSTRUCTION_BYTES) == SVC;
}

bool arch_infer_rule(const struct code *code, uint64_t address, bool interrupted, struct rule *rule)
{
    /* A function that calls has saved its link register, which is done in a frame record. */
    if (!interrupted)
        return false;
    if (is_in_signal_return(code, address)) {
        *rule = (struct rule){.kind = RULE_SIGNAL};
        return true;
    }
    bool stack_moves = false;
    const enum verdict verdict = follow(code, address, &stack_moves);
    if (verdict == LEAVES && !stack_moves)
        *rule = (struct rule){.kind = RULE_FRAME,
                              .base = REGISTER_SP,
                              .frame_offset = is_in_plt_header(code, address) ? 16 : 0};
    else if (verdict == LEAVES || verdict == BUILDS_FRAME)
        *rule = (struct rule){.kind = RULE_LINK_REGISTER};
    else
        return false;
    return true;
}
