/* Has a process's tracers step over the frames that they claim, for the stack in hand. */
#pragma once

#include "collector/runtime/tracers.h"
#include "collector/unwind/unwinder.h"

struct target;

/* From a `claim` that could not be made just now. The earlier claims stand. */
#define CLAIMS_UNKNOWN SIZE_MAX

struct stepped_frame {
    struct pprofd_frame frame;
    const struct pprofd_tracer *tracer;
    bool is_missing; /* in place of a frame: the tracer could get no further */
};

struct steering {
    struct steerer steerer;
    struct target *target;
    const struct traces *traces;                      /* or null */
    const struct pprofd_tracer *tracers[TRACERS_MAX]; /* those that this stack has asked for */
    struct trace_target thread;
    struct trace_space space;
    struct pprofd_frame written[STACK_FRAMES_MAX];
    struct stepped_frame frames[STACK_FRAMES_MAX]; /* see STEPPED_ADDRESS */
};

/* Asks the tracers where their code is now. */
void steering_refresh_claims(struct target *target);

/* Sets the unwinder's steerer, until steering_end. */
void steering_begin(struct steering *steering, struct target *target,
                    const struct raw_stack *stack);
/* The tracer with a number below TRACERS_MAX, or null. */
const struct pprofd_tracer *steering_tracer(struct steering *steering, size_t number);
/* Runs the tracers that can work from another thread, and sets `traces` if there is one. */
void steering_trace_sleeper(struct steering *steering, const struct raw_stack *stack);
/* The same for a CPU sample that the kernel took a moment ago, in a process with no channel. The
 * frames count as missing unless the thread can be believed to be still about the same work. */
void steering_trace_late(struct steering *steering, const struct raw_stack *stack);
void steering_end(struct steering *steering);
