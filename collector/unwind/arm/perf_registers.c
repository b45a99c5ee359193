/* See registers.h. Perf has r0 to r15 in order, and no status register to give the mode. */
#include "collector/unwind/perf_registers.h"

#include <string.h>

const uint64_t perf_register_mask = (UINT64_C(1) << REGISTER_COUNT) - 1;

void registers_from_perf(struct registers *registers, const uint64_t sampled[REGISTER_COUNT])
{
    memcpy(registers->values, sampled, sizeof registers->values);
}
