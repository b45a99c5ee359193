/* A Ruby frame's function, file and line, read on the gatherer while Ruby runs on. */
#pragma once

#include "collector/runtime/ruby/classes.h"

struct ruby_names {
    struct ruby_reader reader;
    const struct ruby_globals *globals;
    const struct ruby_classes *classes;
    const struct note_slot *notes; /* may be null */
};

/* As a pprofd_tracer's. */
int ruby_describe(const struct ruby_names *names, const struct pprofd_frame *frame,
                  struct pprofd_frame_info *info);
