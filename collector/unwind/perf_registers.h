/* The user registers in a perf sample. Each architecture has a file of its own. */
#pragma once

#include "collector/unwind/arch.h"

/* For sample_regs_user. It has REGISTER_COUNT bits set. */
extern const uint64_t perf_register_mask;

/* `sampled` is in the order of the mask's bits. */
void registers_from_perf(struct registers *registers, const uint64_t sampled[REGISTER_COUNT]);
