/* Between the two halves of the unwinder. */
#pragma once

#include "collector/unwind/unwinder.h"

/* Moves the walk's cursor over a frame whose rule is irregular. Ends as walker_step does. */
int unwinder_step_irregular(struct unwinder *unwinder, const struct placement *placement,
                            struct walk *walk);
