/* Turns a captured stack into the frames of a sample. Both functions set the sample's frames and
 * text, which are valid until the next call of either. */
#pragma once

#include "collector/gather/target.h"

/* `sleeper` is the thread, if the gatherer copied its stack while it slept; otherwise null. */
void compose_stack(struct target *target, const struct raw_stack *stack,
                   const struct target_thread *sleeper, struct sample *sample);

/* A marker under the function that a thread began in, if that is not 0, and the thread's root. */
void compose_marker(struct target *target, enum marker leaf, uint64_t start_address,
                    uint32_t generation, struct sample *sample);
