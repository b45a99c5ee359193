#include "collector/gather/cpu_fill.h"

#include "collector/base/clock.h"

#include <stdio.h>
#include <string.h>

enum { SLICES_MAX = 64, SLICE_NS = 50 * MILLISECOND_NS };

void cpu_fill_spread(const struct cpu_fill *fill, void (*add)(void *context, struct sample *sample),
                     void *context)
{
    const frame_t frames[] = {frame_marker(fill->marker), frame_make(FRAME_TEXT, 0)};
    struct sample sample = {.kind = PROFILE_CPU, .pid = fill->pid, .frames = frames};
    char name[THREAD_NAME_MAX + 32];
    sample.text = fill->reason;
    if (fill->unprofiled) {
        for (size_t i = 0; i < THREAD_NAME_MAX - 1 && fill->unprofiled[i]; i++)
            sample.thread[i] = (char)(fill->unprofiled[i] == '\n' ? ' ' : fill->unprofiled[i]);
        (void)snprintf(name, sizeof name, "[not profiled: %s]", sample.thread);
        sample.text = name;
    }
    sample.frame_count = sample.text ? 2 : 1;
    sample.text_size = sample.text ? (uint32_t)strlen(sample.text) + 1 : 0;
    const int64_t span_ns = MAXIMUM(fill->until_ns - fill->since_ns, 0);
    const int64_t slices = MINIMUM(span_ns / SLICE_NS + 1, (int64_t)SLICES_MAX);
    for (int64_t i = 0; i < slices; i++) {
        struct sample slice = sample;
        slice.time_ns = fill->until_ns - span_ns / slices * i - span_ns / slices / 2;
        slice.values[0] =
            (fill->periods * (i + 1) / slices - fill->periods * i / slices) * fill->period_ns;
        if (slice.values[0] > 0)
            add(context, &slice);
    }
}

void cpu_fill_cancel(int64_t *filled_ns, struct sample *sample)
{
    const int64_t late_ns = MINIMUM(sample->values[CPU_LATE], sample->values[0]);
    const int64_t repeated_ns = MINIMUM(late_ns, *filled_ns);
    sample->values[0] -= repeated_ns;
    sample->values[CPU_LATE] = late_ns - repeated_ns;
    *filled_ns -= repeated_ns;
}
