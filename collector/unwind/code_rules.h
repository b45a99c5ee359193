/* For a processor whose rules come from its code first, since its tables are few and hold only at
 * calls. Its reader takes the place of untabled.h and mending.h. */
#pragma once

#include "collector/unwind/unwinder.h"

struct code_rules {
    /* The rule at an address that the cache lacks. It teaches the cache all that it finds. */
    struct rule (*read)(struct unwinder *unwinder, const struct placement *placement,
                        uint64_t address, bool interrupted);
    /* Gives an instruction's address the bit for its mode. */
    uint64_t (*add_mode)(struct unwinder *unwinder, const struct placement *placement,
                         uint64_t address);
};

/* Null on other processors. */
extern const struct code_rules *const arch_code_rules;
