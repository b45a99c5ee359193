/* Works out where a frame's caller is from the function's instructions, for code with no unwind
 * table. It follows every path from an address to where the function leaves, or from the function's
 * entry to the address, and keeps account of the registers. The code is not trusted: the work is
 * bounded, and no input does worse than give a wrong reading. It does not use malloc. */
#pragma once

#include "collector/unwind/code_state.h"
#include "collector/unwind/tables.h"

enum { READINGS_MAX = 4, READ_INSTRUCTIONS_MAX = 1 << 14 };

struct code_source {
    /* Fills all of `bytes`, which never cross a page, or fails. */
    bool (*read)(void *context, uint64_t address, void *bytes, size_t size);
    void *context;
    uint64_t start; /* of the code that paths may go through */
    uint64_t limit;
    uint32_t *instructions_left; /* may be shared between calls */
};

/* What a reading assumes. */
enum doubt {
    DOUBT_NONE,
    DOUBT_RETURN, /* that a call returns */
    DOUBT_JUMP,   /* where a computed jump goes, or that the stack is the same on every path */
    DOUBT_CALL,   /* that a call returns, though the stack was misaligned for it */
};

/* The caller's registers, in terms of the frame's own. */
struct reading {
    struct code_value frame; /* the caller's stack pointer */
    struct code_value return_address;
    struct code_value fp;
    struct code_value extra;
    enum doubt doubt;
};

struct readings {
    struct reading list[READINGS_MAX]; /* each has another frame; the least doubtful is first */
    size_t count;
    bool only_ends; /* within a few instructions, every path comes to a trap */
};

/* Reads on from `address`, which a call returns to unless `interrupted`. If the first reading has
 * no doubt and is a rule, `receive`, which may be null, is told of the other instructions that it
 * holds for. */
void code_read_to_exit(const struct code_source *source, uint64_t address, bool interrupted,
                       struct readings *readings, rule_receiver *receive, void *context);

/* Tells `receive` where else a rule holds that is known to hold at an interrupted instruction. */
void code_spread_rule(const struct code_source *source, uint64_t address, const struct rule *rule,
                      rule_receiver *receive, void *context);

/* False unless a function that begins at `entry` comes to `address`, with a frame that is known. */
bool code_read_from_entry(const struct code_source *source, uint64_t entry, uint64_t address,
                          struct reading *reading);

/* Whether the function at `entry` moves the stack pointer among its first instructions. */
bool code_moves_stack(const struct code_source *source, uint64_t entry);

/* False if no rule can say it. */
bool reading_to_rule(const struct reading *reading, struct rule *rule);
/* Moves a cursor to the caller. False, with nothing changed, if what that takes is not known. */
bool reading_follow(const struct reading *reading, struct stack_view *stack, struct cursor *cursor);
