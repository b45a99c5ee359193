/* See registers.h. */
#include "collector/unwind/perf_registers.h"

#include <asm/perf_regs.h>

/* All but the flags and the segment registers, which lie between these two runs. */
const uint64_t perf_register_mask = ((UINT64_C(2) << PERF_REG_X86_IP) - 1) |
                                    ((UINT64_C(2) << PERF_REG_X86_R15) - (1U << PERF_REG_X86_R8));

void registers_from_perf(struct registers *registers, const uint64_t sampled[REGISTER_COUNT])
{
    static const uint8_t by_dwarf_number[REGISTER_COUNT] = {
        PERF_REG_X86_AX,  PERF_REG_X86_DX,  PERF_REG_X86_CX,  PERF_REG_X86_BX,  PERF_REG_X86_SI,
        PERF_REG_X86_DI,  PERF_REG_X86_BP,  PERF_REG_X86_SP,  PERF_REG_X86_R8,  PERF_REG_X86_R9,
        PERF_REG_X86_R10, PERF_REG_X86_R11, PERF_REG_X86_R12, PERF_REG_X86_R13, PERF_REG_X86_R14,
        PERF_REG_X86_R15, PERF_REG_X86_IP};
    for (size_t i = 0; i < REGISTER_COUNT; i++) {
        const uint64_t earlier = perf_register_mask & ((UINT64_C(1) << by_dwarf_number[i]) - 1);
        registers->values[i] = sampled[__builtin_popcountll(earlier)];
    }
}
