/* See arch.h. An address in Thumb code has its lowest bit set, as the processor's own do. */
#pragma once

#include "collector/channel/rule.h"

#include <signal.h>
#include <ucontext.h>

enum {
    REGISTER_FP = 7,     /* of Thumb code */
    REGISTER_EXTRA = 11, /* the frame pointer of ARM code */
    REGISTER_SP = 13,
    REGISTER_LINK = 14,
    REGISTER_PC = 15,
    REGISTER_RETURN_COLUMN = REGISTER_LINK, /* where unwind tables put the return address */
    REGISTER_COUNT = 16,
    RED_ZONE_BYTES = 0,
    SIGNAL_CONTEXT_OFFSET = 0,
    /* In either mode that is a byte of the call at which no thread is ever interrupted. So only a
     * true return address has a rule. */
    CALL_OFFSET = 3,
    HAS_FRAME_RECORDS = false, /* GCC's r7 points anywhere in its frame */
    CONTEXT_MODE_OFFSET = offsetof(ucontext_t, uc_mcontext.arm_cpsr),
    CONTEXT_MODE_MASK = 1 << 5,
};

static inline size_t arch_context_offset(unsigned number)
{
    return offsetof(ucontext_t, uc_mcontext.arm_r0) + number * sizeof(uint32_t);
}

/* So the kernel marks the frame of a handler without SA_SIGINFO. */
static inline bool arch_context_lacks_stack(uint64_t flags)
{
    return flags == 0x5ac3c35a;
}

__attribute__((always_inline)) static inline void arch_registers_here(uint64_t *values)
{
#ifdef __thumb__
    enum { MODE = 1 };
#else
    enum { MODE = 0 };
#endif
    /* None of the results may take the place of a register that is yet to be read. */
    register uint32_t sp __asm__("r0"), fp __asm__("r1"), extra __asm__("r2"), pc __asm__("r3");
    register uint32_t link __asm__("ip");
    __asm__ volatile("0: mov %0, sp; mov %1, r7; mov %2, r11; mov %3, lr; adr %4, 0b"
                     : "=r"(sp), "=r"(fp), "=r"(extra), "=r"(link), "=r"(pc));
    values[REGISTER_SP] = sp;
    values[REGISTER_FP] = fp;
    values[REGISTER_EXTRA] = extra;
    values[REGISTER_LINK] = link;
    values[REGISTER_PC] = pc | MODE;
}

static inline uint64_t arch_code_address(uint64_t address)
{
    return address;
}

/* No step is by frame pointer. */
static inline bool arch_settle_guess(const struct rule *rule, const uint64_t *values)
{
    (void)rule, (void)values;
    return true;
}
