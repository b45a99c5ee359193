/* A second look at the last frame of a walk that has failed. Its table may be wrong, as in assembly
 * whose directives leave something out, or it may be no frame at all, but a fiber's root. */
#pragma once

#include "collector/unwind/unwinder.h"

struct mending {
    struct rule rule; /* what the code proves */
    uint64_t next;    /* where that code goes on */
    bool interrupted;
};

/* If the last step led to no return address, and the code proves another rule than the one that was
 * followed, takes that step back. */
bool mending_rewind(struct unwinder *unwinder, uint32_t generation, struct walk *walk,
                    struct mending *mending);
/* Whether mending_rewind would. */
bool mending_is_needed(struct unwinder *unwinder, uint32_t generation, const struct walk *walk);
/* Replaces the table's rule, once the new one has led to the root. */
void mending_teach(struct unwinder *unwinder, uint32_t generation, const struct mending *mending);

/* Whether the last return address was planted, right after code whose rule was then taken for its
 * own. If so, it corrects that frame's address. */
bool mending_find_root(struct unwinder *unwinder, uint32_t generation, struct walk *walk);
