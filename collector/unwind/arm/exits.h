/* Finds a function's caller from any of its instructions, by reading on to where it leaves. This
 * compiles for any processor. */
#pragma once

#include "collector/unwind/arm/paths.h"

/* What unwind tables say. */
struct arm_tables {
    /* The rule at the call that returns to an address, or RULE_UNKNOWN. */
    struct rule (*at_call)(void *context, uint32_t return_address);
    void *context;
};

enum arm_exit {
    ARM_NO_EXIT,
    ARM_EXIT_UNSURE, /* a computed jump, which shows the caller only if it leaves the function */
    ARM_EXIT_SURE,   /* a return, or a call that has a table */
};

enum arm_exit arm_find_exit(struct arm_paths *paths, uint32_t address,
                            const struct arm_tables *tables, struct arm_caller *caller);
