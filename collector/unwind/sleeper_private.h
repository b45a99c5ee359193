/* Between sleeper.c and frame_pointer.c: a walk over a copy, one frame at a time. */
#pragma once

#include "collector/unwind/sleeper.h"

struct copy_walk {
    struct stack_view view;
    struct unwinder *unwinder;
    const struct raw_stack *stack;
    struct walk walk;
    const struct placement *placement; /* this and the rule are the cursor's */
    struct rule rule;
    uint64_t scratch[STACK_FRAMES_MAX];
};

void copy_walk_begin(struct copy_walk *walk, struct unwinder *unwinder,
                     const struct raw_stack *stack, const struct cursor *cursor);
/* False if the cursor is in no known code. */
bool copy_walk_find_rule(struct copy_walk *walk);
/* Follows the rule that was found. Ends as walker_step does, but never with WALK_MISS. */
int copy_walk_step(struct copy_walk *walk);

void sleeper_meet_new_code(struct unwinder *unwinder, const struct raw_stack *stack);
