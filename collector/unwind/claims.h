/* Code whose frames a runtime steps over itself. Handlers are taught no rule for it, so a stack
 * that reaches it is copied, and finished by the gatherer. */
#pragma once

#include "collector/base/buffer.h"
#include "collector/unwind/walker.h"

struct claim {
    uint64_t start;
    uint64_t limit;
    uint64_t tracer; /* its number */
};

/* The first of a buffer of claims that has any part of a range, or null. */
static inline const struct claim *claims_find(const struct buffer *claims, uint64_t start,
                                              uint64_t limit)
{
    const struct claim *const each = claims->data;
    for (size_t i = 0; i < BUFFER_COUNT(claims, struct claim); i++)
        if (start < each[i].limit && limit > each[i].start)
            return &each[i];
    return NULL;
}

/* Steps over claimed frames, for one stack. */
struct steerer {
    /* Adds at least one address, and ends as walker_step does. WALK_MISS leaves the frame to the
     * unwinder. */
    int (*step)(struct steerer *steerer, const struct claim *claim, struct walk *walk);
};

/* Among a walk's addresses, this plus a number below STACK_FRAMES_MAX stands for a frame that the
 * steerer keeps. No code can be there. */
#define STEPPED_ADDRESS (UINT64_C(1) << 63)

static inline bool address_is_stepped(uint64_t address)
{
    return address - STEPPED_ADDRESS < STACK_FRAMES_MAX;
}
