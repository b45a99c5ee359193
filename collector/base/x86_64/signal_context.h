/* See signal_context.h. */
#pragma once

#include <asm/perf_regs.h>
#include <signal.h>

enum {
    ARCH_TELLS_KERNEL_RETURN = true,
    PLACE_PERF_REGISTERS = 1 << PERF_REG_X86_CX | 1 << PERF_REG_X86_SP | 1 << PERF_REG_X86_IP |
                           1 << PERF_REG_X86_FLAGS,
    CONTEXT_READ_BYTES = offsetof(ucontext_t, uc_mcontext.fpregs),
};

/* A system call leaves its own end in rcx, and a fault sets the resume flag. */
static inline uint64_t place_from_registers(uint64_t rcx, uint64_t sp, uint64_t pc, uint64_t flags)
{
    enum { RESUME_FLAG = 1 << 16 };
    return place_make(pc, sp,
                      (rcx == pc ? PLACE_AFTER_SYSTEM_CALL : 0) |
                          (flags & RESUME_FLAG ? PLACE_AFTER_FAULT : 0));
}

static inline uint64_t place_from_context(const ucontext_t *context)
{
    const greg_t *const registers = context->uc_mcontext.gregs;
    return place_from_registers((uint64_t)registers[REG_RCX], (uint64_t)registers[REG_RSP],
                                (uint64_t)registers[REG_RIP], (uint64_t)registers[REG_EFL]);
}

static inline uint64_t place_from_perf(const uint64_t *registers)
{
    return place_from_registers(registers[0], registers[1], registers[2], registers[3]);
}

/* The kernel's frame is a return address, a context with one word of mask, and a siginfo_t. The
 * handler's arguments point into it. */
static inline struct handler_entry context_handler_entry(const ucontext_t *context)
{
    enum { KERNEL_CONTEXT_BYTES = offsetof(ucontext_t, uc_sigmask) + sizeof(uint64_t) };
    const greg_t *const registers = context->uc_mcontext.gregs;
    const uint64_t sp = (uint64_t)registers[REG_RSP], interrupted = sp + sizeof(uint64_t);
    const bool matches = (uint64_t)registers[REG_RDX] == interrupted &&
                         (uint64_t)registers[REG_RSI] == interrupted + KERNEL_CONTEXT_BYTES &&
                         registers[REG_RAX] == 0 && (uint64_t)registers[REG_RDI] < NSIG;
    return (struct handler_entry){matches ? (int)registers[REG_RDI] : 0,
                                  (uint64_t)registers[REG_RIP], sp, (ucontext_t *)interrupted};
}

static inline bool context_follows(const ucontext_t *context, const ucontext_t *interrupted)
{
    enum { ARITHMETIC_FLAGS = 0x8d5 };
    const greg_t *const now = context->uc_mcontext.gregs;
    const greg_t *const before = interrupted->uc_mcontext.gregs;
    bool same = now[REG_RBP] == before[REG_RBP] && now[REG_RBX] == before[REG_RBX] &&
                now[REG_RCX] == before[REG_RCX] &&
                ((now[REG_EFL] ^ before[REG_EFL]) & ARITHMETIC_FLAGS) == 0;
    for (int i = REG_R8; i <= REG_R15; i++)
        same &= now[i] == before[i];
    return same;
}
