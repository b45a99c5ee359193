#include "collector/unwind/code_state.h"

/* No frame is as large, and the difference of two offsets cannot overflow. */
enum { OFFSET_MAX = 1 << 29 };

static const struct code_value unknown = {.base = BASE_UNKNOWN};

struct code_value code_value_plus(struct code_value value, int32_t offset)
{
    const int64_t sum = (int64_t)value.offsets[value.loads] + offset;
    if (value.base == BASE_UNKNOWN || sum > OFFSET_MAX || sum < -OFFSET_MAX)
        return unknown;
    value.offsets[value.loads] = (int32_t)sum;
    return value;
}

bool code_value_distance(struct code_value a, struct code_value b, int32_t *distance)
{
    if (a.base == BASE_UNKNOWN || a.base != b.base || a.loads != b.loads)
        return false;
    for (size_t i = 0; i < a.loads; i++)
        if (a.offsets[i] != b.offsets[i])
            return false;
    *distance = a.offsets[a.loads] - b.offsets[a.loads];
    return true;
}

bool code_value_equal(struct code_value a, struct code_value b)
{
    int32_t distance;
    return code_value_distance(a, b, &distance) && distance == 0;
}

struct code_value code_value_source(struct code_value value)
{
    if (value.loads == 0 || value.offsets[value.loads] != 0)
        return unknown;
    value.loads--;
    return value;
}

void code_state_begin(struct code_state *state)
{
    *state = (struct code_state){0};
    for (size_t i = 0; i < REGISTER_COUNT; i++)
        state->registers[i] = code_value_of((uint8_t)i);
}

struct code_value code_state_load(const struct code_state *state, struct code_value address)
{
    for (size_t i = 0; i < state->stored_count; i++)
        if (code_value_equal(state->stored[i].address, address))
            return state->stored[i].value;
    if (address.base >= REGISTER_COUNT || address.loads == LOADS_MAX)
        return unknown;
    address.offsets[++address.loads] = 0;
    return address;
}

static bool leads_to_caller(struct code_value value)
{
    return value.loads == 0 &&
           (value.base == REGISTER_SP || value.base == REGISTER_FP || value.base == REGISTER_EXTRA);
}

/* When there is no room, a word that may lead to the caller takes the place of one that cannot. */
static void store(struct code_state *state, struct code_value address, struct code_value value)
{
    size_t index = 0;
    while (index < state->stored_count && !code_value_equal(state->stored[index].address, address))
        index++;
    if (index == STORED_WORDS_MAX) {
        for (index = 0; index < STORED_WORDS_MAX && leads_to_caller(state->stored[index].value);)
            index++;
        state->forgot_store |= index == STORED_WORDS_MAX;
        if (index == STORED_WORDS_MAX || !leads_to_caller(value))
            return;
    }
    state->stored_count += index == state->stored_count;
    state->stored[index] = (struct stored_word){address, value};
}

static bool is_on_stack(const struct code_state *state, struct code_value address)
{
    int32_t distance;
    return code_value_distance(address, state->registers[REGISTER_SP], &distance) ||
           code_value_distance(address, state->registers[REGISTER_FP], &distance) ||
           (address.base == REGISTER_SP && address.loads == 0);
}

void code_state_apply(struct code_state *state, const struct instruction *instruction)
{
    struct code_value *const registers = state->registers;
    for (size_t i = 0; i < instruction->effect_count; i++) {
        const struct effect *const effect = &instruction->effects[i];
        const struct code_value sum = code_value_plus(registers[effect->base], effect->offset);
        if (effect->kind == EFFECT_COPY)
            registers[effect->reg] = sum;
        else if (effect->kind == EFFECT_LOAD)
            registers[effect->reg] = code_state_load(state, sum);
        else if (is_on_stack(state, sum))
            store(state, sum, effect->reg == NO_REGISTER ? unknown : registers[effect->reg]);
    }
    for (uint64_t rest = instruction->overwritten; rest; rest &= rest - 1)
        registers[__builtin_ctzll(rest)] = unknown;
    /* What is stored relative to it can still be found again. */
    if (registers[REGISTER_SP].base == BASE_UNKNOWN &&
        BASE_MOVED_STACK + state->stack_moves < BASE_UNKNOWN)
        registers[REGISTER_SP] = code_value_of(BASE_MOVED_STACK + state->stack_moves++);
}
