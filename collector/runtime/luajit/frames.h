/* Steps from a trace to whatever called the interpreter.
 *
 * The interpreter jumps to a trace, which has its frame just below the interpreter's. How far below
 * is known only within a trace's body, so the interpreter's frame must also look like one. */
#pragma once

#include "collector/runtime/luajit/traces.h"
#include "collector/runtime/runtime.h"
#include "collector/unwind/function_range.h"

struct luajit_walk {
    struct unwinder *unwinder;
    struct function_range interpreter;
};

/* Both are a tracer's `step`, and write no frame. */
enum pprofd_trace_result luajit_step_from_trace(const struct luajit_walk *walk,
                                                struct luajit_traces *traces,
                                                struct pprofd_trace *request);
enum pprofd_trace_result luajit_step_from_exit(const struct luajit_walk *walk,
                                               struct pprofd_trace *request);
