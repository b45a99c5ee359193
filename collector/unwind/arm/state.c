#include "collector/unwind/arm/state.h"

/* No frame is as large, and the difference of two offsets cannot overflow. */
enum { WORD = 4, OFFSET_MAX = 1 << 29 };

enum { CALL_OVERWRITES = 0xf | 1 << ARM_IP | 1 << ARM_LR };

static const struct arm_value unknown = {.base = ARM_UNKNOWN};

static struct arm_value first_value(unsigned reg)
{
    return (struct arm_value){.base = (uint8_t)reg};
}

static struct arm_value plus(struct arm_value value, int64_t offset)
{
    const int64_t sum = value.offset + offset;
    if (offset != 0 && (value.is_loaded || sum > OFFSET_MAX || sum < -OFFSET_MAX))
        return unknown;
    value.offset = (int32_t)sum;
    return value;
}

static struct arm_value source_of(struct arm_value value)
{
    return value.is_loaded ? (struct arm_value){value.offset, value.base, false} : unknown;
}

int32_t arm_value_distance(struct arm_value a, struct arm_value b)
{
    return a.base == ARM_UNKNOWN || a.base != b.base || a.is_loaded || b.is_loaded
               ? ARM_NO_DISTANCE
               : a.offset - b.offset;
}

bool arm_value_equal(struct arm_value a, struct arm_value b)
{
    return a.base != ARM_UNKNOWN && a.base == b.base && a.offset == b.offset &&
           a.is_loaded == b.is_loaded;
}

static bool is_below(struct arm_value a, struct arm_value b)
{
    const int32_t distance = arm_value_distance(a, b);
    return distance != ARM_NO_DISTANCE && distance < 0;
}

static bool is_frame_base(struct arm_value value)
{
    return !value.is_loaded &&
           (value.base == ARM_SP || value.base == ARM_R7 || value.base == ARM_R11);
}

void arm_state_begin(struct arm_state *state)
{
    *state = (struct arm_state){0};
    for (unsigned reg = 0; reg < ARM_PC; reg++)
        state->registers[reg] = first_value(reg);
    state->registers[ARM_PC] = unknown;
}

static struct arm_value load(const struct arm_state *state, struct arm_value address)
{
    for (size_t i = 0; i < state->saved_count; i++)
        if (arm_value_equal(state->saved[i].address, address))
            return state->saved[i].value;
    if (!is_frame_base(address) || is_below(address, first_value(ARM_SP)))
        return unknown;
    address.is_loaded = true;
    return address;
}

/* Forgets what was at an address, and what lies below the stack pointer. */
static void forget(struct arm_state *state, struct arm_value address, struct arm_value sp)
{
    uint8_t count = 0;
    for (size_t i = 0; i < state->saved_count; i++)
        if (!arm_value_equal(state->saved[i].address, address) &&
            !is_below(state->saved[i].address, sp))
            state->saved[count++] = state->saved[i];
    state->saved_count = count;
}

/* A push may also be of a register that was popped before a jump to this function, or of ip, which
 * holds the stack pointer in the frames of the older standard, APCS. */
static void store(struct arm_state *state, struct arm_value address, unsigned reg, bool is_push)
{
    const struct arm_value value = state->registers[reg];
    const bool is_followed = reg == ARM_R7 || reg == ARM_R11 || reg == ARM_LR;
    const bool matters =
        (is_push &&
         ((is_followed && value.is_loaded) || (reg == ARM_IP && is_frame_base(value)))) ||
        arm_value_equal(value, first_value(ARM_LR)) ||
        arm_value_equal(value, first_value(ARM_R7)) || arm_value_equal(value, first_value(ARM_R11));
    forget(state, address, unknown);
    if (matters && is_frame_base(address) && state->saved_count < ARM_SAVED_MAX) {
        state->saved[state->saved_count].address = address;
        state->saved[state->saved_count++].value = value;
    }
}

/* Assembly may save a register on one path only, and reload it before that meets the others. */
static void reload(struct arm_state *state, struct arm_value address, unsigned reg)
{
    state->registers[reg] = load(state, address);
    if (reg != ARM_LR && arm_value_equal(state->registers[reg], first_value(reg)) &&
        arm_value_equal(state->registers[ARM_LR], first_value(ARM_LR)))
        forget(state, address, unknown);
}

void arm_state_apply(struct arm_state *state, const struct arm_instruction *instruction)
{
    struct arm_value *const registers = state->registers;
    const struct arm_value sp = registers[ARM_SP], base = registers[instruction->transfer.base];
    const struct arm_value sum = plus(registers[instruction->copy.from], instruction->copy.offset);
    for (int64_t i = 0; i < instruction->transfer.count; i++) {
        const struct arm_value address = plus(base, instruction->transfer.offset + i * WORD);
        const unsigned reg = instruction->transfer.registers[i];
        if (instruction->transfer.is_load)
            reload(state, address, reg);
        else
            store(state, address, reg, arm_pushed_bytes(instruction) != 0);
    }
    if (instruction->copy.is_present)
        registers[instruction->copy.to] = sum;
    for (uint32_t rest = instruction->overwritten | 1U << ARM_PC |
                         (instruction->flow == ARM_CALL ? CALL_OVERWRITES : 0);
         rest; rest &= rest - 1)
        registers[__builtin_ctz(rest)] = unknown;
    if (is_below(sp, registers[ARM_SP]))
        forget(state, unknown, registers[ARM_SP]);
}

struct arm_caller arm_state_caller(const struct arm_state *state)
{
    const struct arm_value *const registers = state->registers;
    return (struct arm_caller){registers[ARM_SP], registers[ARM_LR], registers[ARM_R7],
                               registers[ARM_R11]};
}

static struct arm_value restore(const struct arm_state *state, struct arm_value frame,
                                int32_t offset, unsigned reg)
{
    if (offset == SAVED_UNCHANGED)
        return state->registers[reg];
    return offset == SAVED_NOWHERE ? unknown : load(state, plus(frame, offset));
}

struct arm_caller arm_state_caller_by_rule(const struct arm_state *state, const struct rule *rule)
{
    const struct arm_value frame = plus(state->registers[rule->base], rule->frame_offset);
    return (struct arm_caller){frame, restore(state, frame, rule->return_offset, ARM_LR),
                               restore(state, frame, rule->fp_offset, ARM_R7),
                               restore(state, frame, rule->extra_offset, ARM_R11)};
}

bool arm_caller_is_possible(const struct arm_caller *caller)
{
    return is_frame_base(caller->sp) && !is_below(caller->sp, first_value(ARM_SP)) &&
           caller->sp.offset % WORD == 0 &&
           (is_below(source_of(caller->pc), caller->sp) ||
            arm_value_equal(caller->pc, first_value(ARM_LR)));
}

static bool is_in_frame(const struct arm_state *state, const struct arm_caller *caller,
                        struct arm_value address)
{
    const int32_t distance = arm_value_distance(address, caller->sp);
    return distance < 0 && distance > SAVED_NOWHERE && !is_below(address, state->registers[ARM_SP]);
}

/* The stack is preferred, since another path to the same place may have used the register. */
static int16_t locate(const struct arm_state *state, const struct arm_caller *caller,
                      struct arm_value value, unsigned reg)
{
    struct arm_value address = source_of(value);
    for (size_t i = 0; i < state->saved_count && !is_in_frame(state, caller, address); i++)
        if (arm_value_equal(state->saved[i].value, value))
            address = state->saved[i].address;
    if (is_in_frame(state, caller, address))
        return (int16_t)arm_value_distance(address, caller->sp);
    return arm_value_equal(state->registers[reg], value) ? SAVED_UNCHANGED : SAVED_NOWHERE;
}

struct arm_row arm_state_row(const struct arm_state *state, const struct arm_caller *caller,
                             bool is_thumb)
{
    const uint8_t usual = is_thumb ? ARM_R7 : ARM_R11, other = is_thumb ? ARM_R11 : ARM_R7;
    const uint8_t fp =
        arm_value_distance(caller->sp, state->registers[usual]) != ARM_NO_DISTANCE ? usual : other;
    return (struct arm_row){arm_value_distance(caller->sp, state->registers[ARM_SP]),
                            arm_value_distance(caller->sp, state->registers[fp]),
                            locate(state, caller, caller->pc, ARM_LR),
                            locate(state, caller, caller->r7, ARM_R7),
                            locate(state, caller, caller->r11, ARM_R11),
                            fp};
}

bool arm_row_to_rule(const struct arm_row *row, bool prefers_fp, struct rule *rule)
{
    const bool by_fp =
        row->fp_distance != ARM_NO_DISTANCE && (prefers_fp || row->sp_distance == ARM_NO_DISTANCE);
    if (row->pc == SAVED_NOWHERE || (!by_fp && row->sp_distance < 0))
        return false;
    *rule = (struct rule){.kind = RULE_FRAME,
                          .base = by_fp ? row->fp : ARM_SP,
                          .frame_offset = by_fp ? row->fp_distance : row->sp_distance,
                          .return_offset = row->pc,
                          .fp_offset = row->r7,
                          .extra_offset = row->r11};
    return true;
}
