/* A wait does not reveal the link register, in which a leaf function keeps its return address. */
#pragma once

#include "collector/unwind/sleeper_private.h"

/* For a walk that is at such a function, with its rule found: sets that register if it can be
 * worked out, and the frame pointer too if the caller's rule needs it. */
void arch_recover_link(struct copy_walk *leaf, struct registers *registers);
