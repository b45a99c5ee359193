/* Empties a channel's rings: each record becomes a sample, and goes to the source of its kind. */
#pragma once

#include "collector/gather/target.h"

/* How much of the gatherer's CPU time one drain may take, so that no process can hold it up. */
#define DRAIN_IN_PASSING (20 * MILLISECOND_NS)
#define DRAIN_THOROUGHLY SECOND_NS

/* Sets the target's `is_behind`. */
void drain_thoroughly(struct target *target);
/* A target's `drain`. */
void drain_in_passing(struct target *target);
