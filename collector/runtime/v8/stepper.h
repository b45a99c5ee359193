/* What stepping over V8's frames (step.c) and naming them (naming.c) have in common. */
#pragma once

#include "collector/runtime/v8/step.h"

struct stepper {
    struct v8 *v8;
    struct pprofd_trace *trace;
    int64_t sample_ns;
    bool is_full;
    /* The frame in hand. A slot that it has yet to push is 0. */
    uint64_t pc, sp, fp;
    bool interrupted;
    enum v8_code_region region;
    uint64_t marker, function, arguments;
};

static inline uint64_t stack_word(const struct stepper *at, uint64_t address)
{
    uintptr_t word;
    return address >= at->sp && at->trace->read_stack(at->trace, address, &word) == 0 ? word : 0;
}

static inline struct v8_place code_place(const struct stepper *at, uint64_t pc, bool interrupted)
{
    return v8_place_in_code(&at->v8->places, &at->v8->heap, pc, interrupted, at->sample_ns);
}

/* Each of these three adds to the request's frames. */
void v8_add_frame(struct stepper *at, uint64_t id, int32_t line);
/* The functions of the frame in hand, which must be a function's. */
void v8_add_functions(struct stepper *at);
/* An optimized function that was interrupted with no frame, so that no note has it. */
void v8_add_frameless(struct stepper *at, const struct v8_place *place);

/* Whether a place is in the function of the frame in hand. */
bool v8_frame_owns(const struct stepper *at, const struct v8_place *place);
