/* Turns a captured stack into the frames of a sample. */
#pragma once

#include "collector/gather/target.h"

enum { MARKER_FRAMES_MAX = 2 + ROOT_FRAMES_MAX };

/* The frames and text that these two give a sample are valid until the next call of either. */
void compose_stack(struct target *target, const struct raw_stack *stack, struct sample *sample);
/* For a stack that the gatherer copied while its thread slept. Some registers are filled in. */
void compose_sleeper(struct target *target, struct raw_stack *stack, struct sample *sample);

/* A marker under the function that a thread began in, if that is not 0, and the thread's root. The
 * caller holds the frames, since another marker may be needed while it has this one in hand. */
void compose_marker(struct target *target, enum marker leaf, uint64_t start_address,
                    uint32_t generation, frame_t frames[MARKER_FRAMES_MAX], struct sample *sample);
