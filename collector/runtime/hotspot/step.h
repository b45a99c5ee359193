/* Steps over a run of frames in the code cache, up to the native code that called them. */
#pragma once

#include "collector/runtime/hotspot/jvm.h"

/* As a pprofd_tracer's. A frame's id has the store's edition and its text, and its detail is its
 * line. */
enum pprofd_trace_result hotspot_step(struct jvm *jvm, struct pprofd_trace *trace);
int hotspot_describe(const struct jvm *jvm, const struct pprofd_frame *frame,
                     struct pprofd_frame_info *info);
