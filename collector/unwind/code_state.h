/* What is known of the registers and the stack partway along a path through some code, in terms of
 * what they held where the path began. */
#pragma once

#include "collector/unwind/instruction.h"

enum { LOADS_MAX = 2, STORED_WORDS_MAX = 24 };

/* In place of a register: a stack pointer that was aligned, or moved by an amount that varies. */
enum { BASE_MOVED_STACK = REGISTER_COUNT, BASE_UNKNOWN = NO_REGISTER };

/* A register's first value plus offsets[0]; then, `loads` times, the word that was first at that
 * address plus the next offset. */
struct code_value {
    int32_t offsets[LOADS_MAX + 1];
    uint8_t base;
    uint8_t loads;
};

struct code_state {
    struct code_value registers[REGISTER_COUNT];
    struct stored_word {
        struct code_value address;
        struct code_value value;
    } stored[STORED_WORDS_MAX];
    uint8_t stored_count;
    uint8_t stack_moves;
    bool forgot_store;
};

void code_state_begin(struct code_state *state);
void code_state_apply(struct code_state *state, const struct instruction *instruction);
struct code_value code_state_load(const struct code_state *state, struct code_value address);

static inline struct code_value code_value_of(uint8_t reg)
{
    return (struct code_value){.base = reg};
}

struct code_value code_value_plus(struct code_value value, int32_t offset);
/* `a` less `b`, if they differ only by a constant. */
bool code_value_distance(struct code_value a, struct code_value b, int32_t *distance);
/* False for unknown values. */
bool code_value_equal(struct code_value a, struct code_value b);
/* The address that a value was loaded from; unknown unless it is just what was loaded. */
struct code_value code_value_source(struct code_value value);
