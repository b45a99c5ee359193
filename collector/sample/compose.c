#include "collector/sample/compose.h"

void compose_stack(struct collection *collection, const struct raw_stack *stack,
                   const struct thread *sleeper, struct sample *sample)
{
    static frame_t frames[SAMPLE_FRAMES_MAX];
    (void)sleeper;
    sample->frames = frames;
    sample->frame_count = unwinder_finish(&collection->unwinder, stack, frames);
}
