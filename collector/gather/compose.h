/* Turns a captured stack into the frames of a sample. Each function sets the sample's frames and
 * text, which are valid until the next call of any that is not compose_marker. */
#pragma once

#include "collector/gather/target.h"

void compose_stack(struct target *target, const struct raw_stack *stack, struct sample *sample);
/* For a stack that the gatherer copied while its thread slept. Some registers are filled in. */
void compose_sleeper(struct target *target, struct raw_stack *stack, struct sample *sample);

/* A marker under the function that a thread began in, if that is not 0, and the thread's root. A
 * source may need one while it still has a sample in hand, so this spoils only an earlier marker.
 */
void compose_marker(struct target *target, enum marker leaf, uint64_t start_address,
                    uint32_t generation, struct sample *sample);
