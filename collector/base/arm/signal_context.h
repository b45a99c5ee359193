/* See signal_context.h. No register shows a return from the kernel. */
#pragma once

#include <asm/perf_regs.h>
#include <signal.h>

enum {
    ARCH_TELLS_KERNEL_RETURN = false,
    PLACE_PERF_REGISTERS = 1 << PERF_REG_ARM_SP | 1 << PERF_REG_ARM_PC,
    CONTEXT_READ_BYTES = offsetof(ucontext_t, uc_mcontext.fault_address),
};

static inline uint64_t place_from_context(const ucontext_t *context)
{
    return place_make(context->uc_mcontext.arm_pc, context->uc_mcontext.arm_sp, 0);
}

static inline uint64_t place_from_perf(const uint64_t *registers)
{
    return place_make(registers[1], registers[0], 0);
}

/* The kernel's frame is a context, after a siginfo_t if the handler takes one, and then its
 * arguments point to both. The condition flags start clear. */
static inline struct handler_entry context_handler_entry(const ucontext_t *context)
{
    enum { FLAGS_SHIFT = 24, THUMB_SHIFT = 5, FRAME_ALIGNMENT = 8 };
    const mcontext_t *const registers = &context->uc_mcontext;
    const uintptr_t sp = registers->arm_sp;
    const bool has_info = registers->arm_r1 == sp && registers->arm_r2 == sp + sizeof(siginfo_t);
    const bool matches = registers->arm_r0 < NSIG && registers->arm_cpsr >> FLAGS_SHIFT == 0 &&
                         sp % FRAME_ALIGNMENT == 0;
    return (struct handler_entry){matches ? (int)registers->arm_r0 : 0,
                                  registers->arm_pc | (registers->arm_cpsr >> THUMB_SHIFT & 1), sp,
                                  (ucontext_t *)(has_info ? registers->arm_r2 : sp)};
}

static inline bool context_follows(const ucontext_t *context, const ucontext_t *interrupted)
{
    const mcontext_t *const now = &context->uc_mcontext, *const before = &interrupted->uc_mcontext;
    return now->arm_r3 == before->arm_r3 && now->arm_r4 == before->arm_r4 &&
           now->arm_r5 == before->arm_r5 && now->arm_r6 == before->arm_r6 &&
           now->arm_r7 == before->arm_r7 && now->arm_r8 == before->arm_r8 &&
           now->arm_r9 == before->arm_r9 && now->arm_r10 == before->arm_r10 &&
           now->arm_fp == before->arm_fp && now->arm_ip == before->arm_ip;
}
