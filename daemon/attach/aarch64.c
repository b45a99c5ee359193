/* See registers.h. */
#include "daemon/attach/registers.h"

#include <asm/perf_regs.h>
#include <string.h>

_Static_assert((int)PERF_REG_ARM64_SP == REGISTER_SP && (int)PERF_REG_ARM64_PC == REGISTER_PC,
               "perf numbers the registers as DWARF does");

const uint64_t perf_register_mask = (UINT64_C(1) << REGISTER_COUNT) - 1;

void registers_from_perf(struct registers *registers, const uint64_t sampled[REGISTER_COUNT])
{
    memcpy(registers->values, sampled, sizeof registers->values);
}
