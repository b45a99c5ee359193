/* Between the parts of the unwinder. */
#pragma once

#include "collector/unwind/unwinder.h"

/* Call it before each walk, so that one stack cannot hold the gatherer for long. */
void unwinder_begin_walk(struct unwinder *unwinder);

/* Takes one step by any rule. Ends as walker_step does, but never with WALK_MISS. */
int unwinder_step(struct unwinder *unwinder, const struct placement *placement,
                  const struct rule *rule, uint32_t generation, struct walk *walk);

/* The first address of the function whose table covers an address, or 0 if none does. */
uint64_t unwinder_tabled_function(struct unwinder *unwinder, const struct placement *placement,
                                  uint64_t address);

/* What the DWARF tables say at an address, or RULE_UNKNOWN. It teaches nothing. */
struct rule unwinder_tabled_rule(struct unwinder *unwinder, const struct placement *placement,
                                 uint64_t address);

/* Caches the rules of the function at an address, if it has a table. */
void unwinder_learn_table(struct unwinder *unwinder, const struct placement *placement,
                          uint64_t address);

/* Puts a rule that rests on a module's file alone in the cache, and keeps it for other processes.
 */
void unwinder_share(struct unwinder *unwinder, const struct placement *placement, uint64_t start,
                    uint64_t limit, const struct rule *rule);

/* Puts a rule in this process's cache alone, since it rests on what the process had on a stack. */
void unwinder_teach(struct unwinder *unwinder, const struct placement *placement, uint64_t start,
                    uint64_t limit, const struct rule *rule);
