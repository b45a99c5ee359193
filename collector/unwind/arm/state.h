/* What is known of the registers and the stack partway along a path through ARM code, in terms of
 * what they held where the path began. This compiles for any processor. */
#pragma once

#include "collector/channel/rule.h"
#include "collector/unwind/arm/decoder.h"

enum { ARM_UNKNOWN = UINT8_MAX, ARM_SAVED_MAX = 6, ARM_NO_DISTANCE = INT32_MIN };

/* A register's first value plus `offset`, or the word that was first at that address. */
struct arm_value {
    int32_t offset;
    uint8_t base; /* or ARM_UNKNOWN */
    bool is_loaded;
};

struct arm_state {
    struct arm_value registers[ARM_REGISTERS];
    struct {
        struct arm_value address;
        struct arm_value value;
    } saved[ARM_SAVED_MAX]; /* only what may lead to the caller */
    uint8_t saved_count;
};

/* The registers that the caller gets back. */
struct arm_caller {
    struct arm_value sp, pc, r7, r11;
};

/* Where those are at one instruction. A frame may be found from either pointer, or from neither. */
struct arm_row {
    int32_t sp_distance; /* to the caller's stack pointer, or ARM_NO_DISTANCE */
    int32_t fp_distance; /* likewise */
    int16_t pc, r7, r11; /* as a rule's offsets */
    uint8_t fp;          /* ARM_R7 or ARM_R11 */
};

void arm_state_begin(struct arm_state *state);
void arm_state_apply(struct arm_state *state, const struct arm_instruction *instruction);

/* If the function were to return now. */
struct arm_caller arm_state_caller(const struct arm_state *state);
/* If a rule holds now. */
struct arm_caller arm_state_caller_by_rule(const struct arm_state *state, const struct rule *rule);
/* Whether its return address was in lr at the beginning, or in the frame. */
bool arm_caller_is_possible(const struct arm_caller *caller);

struct arm_row arm_state_row(const struct arm_state *state, const struct arm_caller *caller,
                             bool is_thumb);
/* False if no rule can say it. */
bool arm_row_to_rule(const struct arm_row *row, bool prefers_fp, struct rule *rule);

/* `a` less `b` if they differ only by a constant, or else ARM_NO_DISTANCE. */
int32_t arm_value_distance(struct arm_value a, struct arm_value b);
/* False for unknown values. */
bool arm_value_equal(struct arm_value a, struct arm_value b);
