/* Frames in code that has no unwind table. What the code proves becomes a rule. Anything less is
 * decided for each stack, and believed only if the rest of that stack bears it out. */
#pragma once

#include "collector/unwind/function_range.h"

/* The rule for a module's code that goes on at `next`; RULE_UNTABLED if it takes a stack to tell.
 * `receive` is told where else it holds. */
struct rule untabled_rule(struct unwinder *unwinder, const struct placement *placement,
                          uint64_t next, bool interrupted, rule_receiver *receive, void *context);

/* Moves the walk's cursor over a frame whose rule is RULE_UNTABLED. Ends as walker_step does. */
int untabled_step(struct unwinder *unwinder, const struct placement *placement, uint32_t generation,
                  struct walk *walk);

/* Whether a function whose table says that it has no frame makes one, as when assembly has
 * .cfi_startproc and nothing more. */
bool untabled_contradicts(struct unwinder *unwinder, const struct placement *placement,
                          struct function_range function);

/* The rule that the code proves at a frame's address, whatever its table says; or RULE_UNKNOWN. */
struct rule untabled_proven_rule(struct unwinder *unwinder, const struct placement *placement,
                                 uint64_t next, bool interrupted, rule_receiver *receive,
                                 void *context);

/* Whether the code at an address traps within a few instructions, whatever it may call first. */
bool untabled_only_ends(struct unwinder *unwinder, const struct placement *placement,
                        uint64_t address);

/* Whether a call ends just before an address. `target` is 0 unless the instruction names it. */
bool untabled_follows_call(struct unwinder *unwinder, const struct placement *placement,
                           uint64_t address, uint64_t *target);
