#include "collector/runtime/noted_tracer.h"

#include "collector/runtime/noted_names.h"

static int describe(void *context, const struct pprofd_frame *frame, struct pprofd_frame_info *info)
{
    return noted_name_describe(((const struct noted_tracer *)context)->notes, frame, info);
}

const struct pprofd_tracer *
noted_tracer_get(struct runtime_view view, const char *name,
                 enum pprofd_trace_result (*trace)(void *context, struct pprofd_trace *trace))
{
    struct noted_tracer *const noted = view.state;
    struct channel *const channel = view.process->channel;
    if (!channel && !noted->own_notes)
        noted->own_notes = pages_allocate(FRAME_NOTES * sizeof *noted->own_notes);
    noted->notes = channel ? channel->notes : noted->own_notes;
    noted->tracer = (struct pprofd_tracer){.size = sizeof noted->tracer,
                                           .name = name,
                                           .context = noted,
                                           .trace = trace,
                                           .describe = describe,
                                           .flags = PPROFD_TRACER_ANY_THREAD};
    return noted->notes ? &noted->tracer : NULL;
}

void noted_tracer_free(struct runtime_view view)
{
    struct noted_tracer *const noted = view.state;
    pages_free(noted->own_notes, FRAME_NOTES * sizeof *noted->own_notes);
    noted->notes = noted->own_notes = NULL;
}
