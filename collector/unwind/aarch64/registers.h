/* See arch.h. */
#pragma once

#include "collector/channel/rule.h"

#include <signal.h>
#include <ucontext.h>

enum {
    REGISTER_FP = 29,
    REGISTER_LINK = 30,
    REGISTER_EXTRA = REGISTER_LINK,
    REGISTER_SP = 31,
    REGISTER_PC = 32,
    REGISTER_RETURN_COLUMN = REGISTER_EXTRA, /* where unwind tables put the return address */
    REGISTER_COUNT = 33,
    RED_ZONE_BYTES = 0,
    SIGNAL_CONTEXT_OFFSET = sizeof(siginfo_t),
    CALL_OFFSET = 1,
    HAS_FRAME_RECORDS = true,
    CONTEXT_MODE_OFFSET = 0,
    CONTEXT_MODE_MASK = 0,
};

/* sp and pc follow x30, as their numbers do. */
static inline size_t arch_context_offset(unsigned number)
{
    return offsetof(ucontext_t, uc_mcontext.regs) + number * sizeof(uint64_t);
}

static inline bool arch_context_lacks_stack(uint64_t flags)
{
    (void)flags;
    return false;
}

__attribute__((always_inline)) static inline void arch_registers_here(uint64_t *values)
{
    __asm__ volatile("mov x16, sp; str x16, %0; str x29, %1; str x30, %2; adr x16, .; str x16, %3"
                     : "=m"(values[REGISTER_SP]), "=m"(values[REGISTER_FP]),
                       "=m"(values[REGISTER_EXTRA]), "=m"(values[REGISTER_PC])
                     :
                     : "x16");
}

/* Only the processor knows how many bits a signature takes. One that does not sign takes this
 * instruction, xpaclri, for a no-op. */
static inline uint64_t arch_code_address(uint64_t address)
{
    register uint64_t link __asm__("x30") = address;
    __asm__("hint #7" : "+r"(link));
    return link;
}

/* A frame record may be anywhere in its frame, and GCC puts it at the bottom. So the caller's frame
 * is found from its own record, whose place its rule gives. */
static inline bool arch_settle_guess(const struct rule *rule, uint64_t *values)
{
    if (rule->kind != RULE_FRAME || rule->base == REGISTER_FP)
        return rule->kind != RULE_SIGNAL && rule->kind != RULE_IRREGULAR;
    const uint64_t sp =
        values[REGISTER_FP] - (uint64_t)rule->fp_offset - (uint64_t)rule->frame_offset;
    if (rule->fp_offset == SAVED_UNCHANGED ||
        rule->return_offset != rule->fp_offset + (int)sizeof(uint64_t) || sp < values[REGISTER_SP])
        return false;
    values[REGISTER_SP] = sp;
    return true;
}
