/* Turns a captured stack into the frames of a sample. */
#pragma once

#include "collector/sample/collection.h"
#include "collector/sample/threads.h"

/* Sets the sample's frames and text, which are valid until the next call. `sleeper` is the thread,
 * if the collector copied its stack while it slept; null if it captured its own. */
void compose_stack(struct collection *collection, const struct raw_stack *stack,
                   const struct thread *sleeper, struct sample *sample);

/* Forgets what the tracers have said of their frames. */
void compose_reset(void);
