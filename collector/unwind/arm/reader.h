/* Finds the rule at an address in ARM code, from the code itself and from what tables there are.
 * The work is bounded, and no input does worse than give a wrong rule. It does not use malloc, and
 * compiles for any processor. */
#pragma once

#include "collector/unwind/arm/exidx.h"
#include "collector/unwind/arm/text.h"

enum { ARM_READ_INSTRUCTIONS_MAX = 1 << 18 };

struct arm_function {
    uint32_t start; /* without the Thumb bit */
    uint32_t limit;
    bool is_thumb;
};

/* One instruction's rule. */
struct arm_learned {
    uint32_t address;
    uint32_t return_address; /* or 0 if it is no call */
    struct rule rule;
};

/* Each function may be null. */
struct arm_module {
    struct arm_text text;
    struct exidx exidx;
    /* From .eh_frame or .debug_frame; RULE_UNKNOWN if they have none. */
    struct rule (*dwarf_rule)(void *context, uint32_t address);
    /* Zero if no symbol covers the address. */
    struct arm_function (*symbol)(void *context, uint32_t address);
    /* Is told of all the instructions whose rules were found on the way. */
    void (*receive)(void *context, const struct arm_learned *learned);
    void *context;
};

/* The rule where a thread was interrupted, or RULE_UNKNOWN. */
struct rule arm_read_at_instruction(struct arm_module *module, uint32_t address);
/* The same where a call will return to. */
struct rule arm_read_at_return(struct arm_module *module, uint32_t return_address);
/* Gives `receive` all the rules of the function that is entered at an address. */
void arm_read_function(struct arm_module *module, uint32_t entry);

/* Gives an instruction's address its Thumb bit. False if the code does not show its mode. */
bool arm_read_mode(struct arm_module *module, uint32_t *address);
