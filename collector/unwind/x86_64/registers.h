/* See arch.h. */
#pragma once

#include "collector/channel/rule.h"

#include <ucontext.h>

enum {
    REGISTER_EXTRA = 3, /* rbx, on which the dynamic linker's trampolines base their frames */
    REGISTER_LINK = REGISTER_EXTRA,
    REGISTER_FP = 6,
    REGISTER_SP = 7,
    REGISTER_PC = 16,
    REGISTER_RETURN_COLUMN = REGISTER_PC, /* where unwind tables put the return address */
    REGISTER_COUNT = 17,
    RED_ZONE_BYTES = 128,
    SIGNAL_CONTEXT_OFFSET = 0,
    CALL_OFFSET = 1,
    HAS_FRAME_RECORDS = true,
    CONTEXT_MODE_OFFSET = 0,
    CONTEXT_MODE_MASK = 0,
};

static inline size_t arch_context_offset(unsigned number)
{
    static const uint8_t slots[REGISTER_COUNT] = {
        REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
        REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
    return offsetof(ucontext_t, uc_mcontext.gregs) + slots[number] * sizeof(greg_t);
}

static inline bool arch_context_lacks_stack(uint64_t flags)
{
    (void)flags;
    return false;
}

__attribute__((always_inline)) static inline void arch_registers_here(uint64_t *values)
{
    __asm__ volatile(
        "mov %%rsp, %0; mov %%rbp, %1; mov %%rbx, %2; lea 0(%%rip), %%rax; mov %%rax, %3"
        : "=m"(values[REGISTER_SP]), "=m"(values[REGISTER_FP]), "=m"(values[REGISTER_EXTRA]),
          "=m"(values[REGISTER_PC])
        :
        : "rax");
}

static inline uint64_t arch_code_address(uint64_t address)
{
    return address;
}

/* A frame record is at the top of its frame, so the stack pointer is right already. */
static inline bool arch_settle_guess(const struct rule *rule, const uint64_t *values)
{
    (void)rule, (void)values;
    return true;
}
