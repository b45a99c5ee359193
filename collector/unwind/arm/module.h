/* A placement, as reader.h sees it. */
#pragma once

#include "collector/unwind/arm/reader.h"
#include "collector/unwind/unwinder.h"

struct placed_module {
    struct arm_module module; /* its functions are given this whole structure */
    struct unwinder *unwinder;
    const struct placement *placement;
};

/* For the code around an address. The caller may then set `module.receive`. */
void placed_module_open(struct placed_module *placed, struct unwinder *unwinder,
                        const struct placement *placement, uint64_t address);
/* Counts what was read against the stack in hand. */
void placed_module_close(const struct placed_module *placed);
