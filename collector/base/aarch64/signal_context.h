/* See signal_context.h. No register shows a return from the kernel. */
#pragma once

#include <asm/perf_regs.h>
#include <signal.h>

enum {
    ARCH_TELLS_KERNEL_RETURN = false,
    CONTEXT_READ_BYTES = offsetof(ucontext_t, uc_mcontext.pstate),
    CONTEXT_FRAME_POINTER = 29,
};

#define PLACE_PERF_REGISTERS (UINT64_C(1) << PERF_REG_ARM64_SP | UINT64_C(1) << PERF_REG_ARM64_PC)

static inline uint64_t place_from_context(const ucontext_t *context)
{
    return place_make(context->uc_mcontext.pc, context->uc_mcontext.sp, 0);
}

static inline uint64_t place_from_perf(const uint64_t *registers)
{
    return place_make(registers[1], registers[0], 0);
}

/* The kernel's frame is a siginfo_t and a context, and then, after the larger vector registers if
 * there are any, the record that the frame pointer is set to. */
static inline struct handler_entry context_handler_entry(const ucontext_t *context)
{
    enum { FRAME_BYTES_MIN = sizeof(siginfo_t) + sizeof(ucontext_t), FRAME_BYTES_MAX = 1 << 18 };
    const mcontext_t *const registers = &context->uc_mcontext;
    const uint64_t frame_bytes = registers->regs[CONTEXT_FRAME_POINTER] - registers->sp;
    const bool matches = frame_bytes >= FRAME_BYTES_MIN && frame_bytes <= FRAME_BYTES_MAX &&
                         registers->regs[0] < NSIG;
    return (struct handler_entry){matches ? (int)registers->regs[0] : 0, registers->pc,
                                  registers->sp, (ucontext_t *)(registers->sp + sizeof(siginfo_t))};
}

static inline bool context_follows(const ucontext_t *context, const ucontext_t *interrupted)
{
    enum { FIRST_UNTOUCHED = 3 };
    bool same = true;
    for (int i = FIRST_UNTOUCHED; i < CONTEXT_FRAME_POINTER; i++)
        same &= context->uc_mcontext.regs[i] == interrupted->uc_mcontext.regs[i];
    return same;
}
