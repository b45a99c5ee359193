/* How to get from a frame to its caller, for one range of addresses. */
#pragma once

#include "collector/base/common.h"

enum rule_kind {
    RULE_UNKNOWN,       /* not learned yet */
    RULE_FRAME,         /* described by the rule's other fields */
    RULE_ROOT,          /* a thread's outermost frame */
    RULE_ENTRY,         /* a root that was never called: its return address was planted */
    RULE_SIGNAL,        /* the interrupted registers are on the stack */
    RULE_FRAME_POINTER, /* there is no table, so trust the frame pointer */
    RULE_LINK_REGISTER, /* nor a frame record yet: the return address is in REGISTER_LINK */
    RULE_INJECTED,      /* as RULE_FRAME, but a signal handler made the caller seem to call it */
    RULE_SWITCH,        /* as RULE_FRAME, but the frame may be on another stack */
    /* The frame is on another stack, which may have moved. At `extra_offset` from the stack pointer
     * is a depth in that stack, and then a pointer to its start and limit. */
    RULE_SWITCH_BY_DEPTH,
    RULE_IRREGULAR, /* only libunwind can follow it */
    RULE_UNTABLED,  /* there is no table, and the gatherer must read the code for each stack */
    RULE_CLAIMED,   /* a runtime steps over it, on the gatherer; never in the cache */
};

/* In place of an offset. The return address of a leaf may be unchanged in REGISTER_LINK. */
enum { SAVED_UNCHANGED = 0, SAVED_NOWHERE = INT16_MIN };

/* The frame's address, which is the caller's stack pointer, is a register plus `frame_offset`.
 * The other offsets are from there. For RULE_SIGNAL it adds to SIGNAL_CONTEXT_OFFSET. */
struct rule {
    _Alignas(16) int32_t frame_offset;
    int32_t return_offset; /* these two may be at the far end of a large frame */
    int32_t fp_offset;
    int16_t extra_offset;
    uint8_t base; /* REGISTER_SP, REGISTER_FP or REGISTER_EXTRA */
    uint8_t kind; /* enum rule_kind */
};

static inline bool rule_switches_stacks(const struct rule *rule)
{
    return rule->kind == RULE_SWITCH || rule->kind == RULE_SWITCH_BY_DEPTH;
}

static inline bool rule_equal(const struct rule *a, const struct rule *b)
{
    return a->kind == b->kind && a->base == b->base && a->frame_offset == b->frame_offset &&
           a->return_offset == b->return_offset && a->fp_offset == b->fp_offset &&
           a->extra_offset == b->extra_offset;
}
