/* What the unwinder needs to know about a processor. Registers have their DWARF numbers. An
 * architecture's header gives:
 *
 *   REGISTER_COUNT, REGISTER_PC, REGISTER_SP, REGISTER_FP
 *   REGISTER_EXTRA       one more register that the walker follows from frame to frame
 *   REGISTER_LINK        where a leaf may have its return address
 *   CALL_OFFSET          from a return address back to the address that stands for its call
 *   HAS_FRAME_RECORDS    whether a frame pointer leads to the caller's, and a return address
 *   RED_ZONE_BYTES       live bytes below the stack pointer
 *   SIGNAL_CONTEXT_OFFSET  from a signal frame's stack pointer to its ucontext_t
 *   CONTEXT_MODE_OFFSET, CONTEXT_MODE_MASK  the bit in that which is the pc's lowest, if any
 *   arch_context_lacks_stack  whether its uc_flags show that its uc_stack was not filled in
 *   arch_context_offset  where a register is in a ucontext_t
 *   arch_registers_here  the followed registers, in the calling function
 *   arch_code_address    a return address without what the processor keeps in its spare bits
 *   arch_settle_guess    after a step by frame pointer, which may leave the stack pointer too low,
 *                        corrects it for the next rule; false if that rule cannot be followed */
#pragma once

#include "collector/base/arch.h"
#include "collector/channel/rule.h"

#include ARCH_HEADER(unwind, registers.h)

struct registers {
    uint64_t values[REGISTER_COUNT];
};

static inline uint64_t call_address(uint64_t return_address)
{
    return return_address - CALL_OFFSET;
}

/* Without the bit that tells 32-bit ARM's Thumb code, as symbols and debuggers have it. */
static inline uint64_t plain_address(uint64_t address)
{
    return address & ~(uint64_t)(CONTEXT_MODE_MASK != 0);
}

/* Where a frame's code goes on. `interrupted` is as in struct cursor. */
static inline uint64_t resume_address(uint64_t address, bool interrupted)
{
    return interrupted ? address : address + CALL_OFFSET;
}

static inline uint64_t context_register(const ucontext_t *context, unsigned number)
{
    const char *const bytes = (const char *)context;
    const bool has_mode = number == REGISTER_PC && CONTEXT_MODE_MASK != 0 &&
                          *(const uintptr_t *)(bytes + CONTEXT_MODE_OFFSET) & CONTEXT_MODE_MASK;
    return *(const uintptr_t *)(bytes + arch_context_offset(number)) | has_mode;
}

static inline void registers_from_context(struct registers *registers, const ucontext_t *context)
{
#pragma GCC unroll 64
    for (unsigned i = 0; i < REGISTER_COUNT; i++)
        registers->values[i] = context_register(context, i);
}

enum { CODE_WINDOW_BYTES = 16 };

/* Whether this code is the stub that a signal handler returns to. */
bool arch_is_signal_return(const uint8_t code[CODE_WINDOW_BYTES]);

struct code {
    bool (*read)(void *context, uint64_t address, uint64_t *word);
    void *context;
};

/* For code with no unwind table that goes on at `address`, after an interruption or else a call:
 * the rule, if the instructions show that the frame pointer is not this function's. */
bool arch_infer_rule(const struct code *code, uint64_t address, bool interrupted,
                     struct rule *rule);
