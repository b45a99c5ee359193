/* The gatherer's tracer for a runtime that names its functions in notes; see noted_names.h. */
#pragma once

#include "collector/runtime/runtime.h"

/* It starts zeroed, and is the first member of its runtime's state. */
struct noted_tracer {
    struct pprofd_tracer tracer;
    struct note_slot *notes;
    struct note_slot *own_notes; /* for a process that has no channel */
};

/* For a runtime's `tracer`. The context that `trace` gets is the state. Null for want of memory. */
const struct pprofd_tracer *
noted_tracer_get(struct runtime_view view, const char *name,
                 enum pprofd_trace_result (*trace)(void *context, struct pprofd_trace *trace));
/* As a runtime's `free`, and as its `pause` if the next program may give the same ids. */
void noted_tracer_free(struct runtime_view view);
