/* Any path to an exit shows the frame, so the search visits each instruction once. Two things can
 * take a path out of its function unseen: a call that never returns, and a computed jump. So paths
 * are taken in rounds, each of which has passed one more of those than the last. */
#include "collector/unwind/code_reader.h"

#include "collector/base/buffer.h"

#include <string.h>

enum {
    CHUNK_BYTES = 512,
    VISIT_SLOTS = 2 * READ_INSTRUCTIONS_MAX,
    VISIT_PROBES_MAX = 64,
    PATHS_MAX = 256,
    ENDING_INSTRUCTIONS_MAX = 24,
    PROLOGUE_INSTRUCTIONS_MAX = 48,
};

struct path {
    uint64_t address;
    struct code_state state;
    struct code_value called_sp; /* at the first call that it passed, or unknown */
    enum doubt doubt;
};

struct visit {
    uint32_t key; /* 0 in a free slot */
    int32_t sp_offset;
    uint8_t sp_base;
    uint8_t length; /* of the instruction, if the frame there is as it was at the start; or 0 */
    uint8_t kept;   /* which of the frame pointer and the extra register are as they were */
};

enum { KEPT_FP = 1, KEPT_EXTRA = 2 };

/* Only the pages that are used are ever touched. */
struct memory {
    struct path waiting[2][PATHS_MAX]; /* for this round and the next */
    struct visit visits[VISIT_SLOTS];
    uint16_t order[READ_INSTRUCTIONS_MAX]; /* the slots of the visits */
};

struct code_window {
    uint64_t address;
    bool is_filled;
    uint8_t bytes[2 * CHUNK_BYTES];
};

struct search {
    const struct code_source *source;
    uint64_t origin;
    uint64_t goal; /* the address to stop at, or 0 to look for exits */
    struct readings *readings;
    struct memory *memory;
    struct code_window window;
    size_t waiting[2];
    size_t visit_count;
    uint32_t round;
    bool is_brief;     /* it takes only the first round */
    bool stack_varies; /* an instruction was reached with two stack pointers */
    bool may_go_on;    /* some path did not end in a trap */
};

static bool decode_at(const struct code_source *source, struct code_window *window,
                      uint64_t address, struct instruction *instruction)
{
    if (address < source->start || address >= source->limit || *source->instructions_left == 0)
        return false;
    --*source->instructions_left;
    if (!window->is_filled ||
        address - window->address > sizeof window->bytes - INSTRUCTION_WINDOW_BYTES) {
        window->address = address / CHUNK_BYTES * CHUNK_BYTES;
        window->is_filled =
            source->read(source->context, window->address, window->bytes, CHUNK_BYTES);
        if (!window->is_filled)
            return false;
        if (!source->read(source->context, window->address + CHUNK_BYTES,
                          window->bytes + CHUNK_BYTES, CHUNK_BYTES))
            memset(window->bytes + CHUNK_BYTES, 0, CHUNK_BYTES);
    }
    return arch_decode(window->bytes + (address - window->address), address, instruction);
}

static uint32_t key_of(const struct search *search, uint64_t address)
{
    return (uint32_t)(address - search->origin) ^ UINT32_C(1) << 31;
}

/* Null if it has been visited, or there is no room. Neighbours get neighbouring slots. */
static struct visit *visit_once(struct search *search, const struct path *path)
{
    const struct code_value sp = path->state.registers[REGISTER_SP];
    const uint8_t base = sp.loads == 0 ? sp.base : BASE_UNKNOWN;
    const uint32_t key = key_of(search, path->address);
    for (size_t i = 0; i < VISIT_PROBES_MAX && search->visit_count < READ_INSTRUCTIONS_MAX; i++) {
        const size_t slot = (key / 2 + i * i) % VISIT_SLOTS;
        struct visit *const visit = &search->memory->visits[slot];
        if (visit->key == key) {
            search->stack_varies |= search->round == 0 && base == REGISTER_SP &&
                                    visit->sp_base == base && visit->sp_offset != sp.offsets[0];
            break;
        }
        if (visit->key == 0) {
            *visit = (struct visit){key, sp.offsets[0], base, 0, 0};
            search->memory->order[search->visit_count++] = (uint16_t)slot;
            return visit;
        }
    }
    return NULL;
}

static void postpone(struct search *search, const struct path *path, uint64_t address,
                     uint32_t round)
{
    size_t *const count = &search->waiting[round % 2];
    if (*count == PATHS_MAX || (search->is_brief && round > 0))
        return;
    struct path *const copy = &search->memory->waiting[round % 2][(*count)++];
    *copy = *path;
    copy->address = address;
}

static bool is_likely(const struct readings *readings)
{
    return readings->count > 0 && readings->list[0].doubt <= DOUBT_RETURN;
}

static bool is_certain(const struct readings *readings)
{
    return readings->count > 0 && readings->list[0].doubt == DOUBT_NONE;
}

/* Keeps the list in order. Two readings that each seemed certain cast doubt on each other. */
static void add_reading(struct search *search, struct reading reading)
{
    struct readings *const readings = search->readings;
    size_t index = 0;
    while (index < readings->count && !code_value_equal(readings->list[index].frame, reading.frame))
        index++;
    int32_t distance;
    search->stack_varies |=
        reading.doubt == DOUBT_NONE && is_certain(readings) &&
        code_value_distance(reading.frame, readings->list[0].frame, &distance) && distance != 0;
    if (index == READINGS_MAX)
        index--;
    if (index == readings->count)
        readings->count++;
    else if (readings->list[index].doubt <= reading.doubt)
        return;
    for (; index > 0 && readings->list[index - 1].doubt > reading.doubt; index--)
        readings->list[index] = readings->list[index - 1];
    readings->list[index] = reading;
}

static enum doubt doubt_at_exit(const struct path *path, struct code_value frame)
{
    int32_t size;
    if (code_value_distance(frame, path->called_sp, &size) &&
        (size <= 0 || size % arch_convention.stack_alignment != 0))
        return DOUBT_CALL;
    return MAXIMUM(path->doubt, path->state.forgot_store ? DOUBT_JUMP : DOUBT_NONE);
}

static void take_exit(struct search *search, const struct path *path)
{
    const struct rule *const at_entry = &arch_convention.at_entry;
    const struct code_value *const registers = path->state.registers;
    struct reading reading = {code_value_plus(registers[REGISTER_SP], at_entry->frame_offset),
                              .return_address = registers[REGISTER_EXTRA],
                              .fp = registers[REGISTER_FP], .extra = registers[REGISTER_EXTRA]};
    if (at_entry->return_offset != SAVED_UNCHANGED) {
        reading.return_address =
            code_state_load(&path->state, code_value_plus(reading.frame, at_entry->return_offset));
        /* Code that removes its own arguments moves the return address first. */
        reading.frame =
            code_value_plus(code_value_source(reading.return_address), -at_entry->return_offset);
    }
    int32_t size;
    if (search->goal != 0 || reading.frame.base >= REGISTER_COUNT ||
        (code_value_distance(reading.frame, code_value_of(REGISTER_SP), &size) &&
         size < at_entry->frame_offset))
        return;
    reading.doubt = doubt_at_exit(path, reading.frame);
    add_reading(search, reading);
}

/* Where the value that a register had at the entry is now. */
static struct code_value find_saved(const struct code_state *state, uint8_t reg,
                                    struct code_value frame)
{
    int32_t offset;
    for (size_t i = 0; i < state->stored_count; i++)
        if (code_value_equal(state->stored[i].value, code_value_of(reg)) &&
            code_value_distance(state->stored[i].address, code_value_of(REGISTER_SP), &offset)) {
            frame = code_value_plus(frame, offset - arch_convention.at_entry.frame_offset);
            frame.loads++;
            return frame;
        }
    return code_value_of(
        code_value_equal(state->registers[reg], code_value_of(reg)) ? reg : BASE_UNKNOWN);
}

/* A frame pointer is preferred, since a loop may have moved the stack pointer. */
static void take_goal(struct search *search, const struct path *path)
{
    static const uint8_t bases[] = {REGISTER_FP, REGISTER_SP, REGISTER_EXTRA};
    const struct rule *const at_entry = &arch_convention.at_entry;
    const struct code_state *const state = &path->state;
    int32_t offset = 0, unused;
    const bool sp_known =
        code_value_distance(state->registers[REGISTER_SP], code_value_of(REGISTER_SP), &unused);
    for (size_t i = 0; i < COUNT_OF(bases); i++) {
        const struct code_value base = state->registers[bases[i]];
        /* The register may merely point at a variable. */
        if (!code_value_distance(base, code_value_of(REGISTER_SP), &offset) ||
            (bases[i] == REGISTER_FP && sp_known &&
             !code_value_equal(code_state_load(state, base), code_value_of(REGISTER_FP))))
            continue;
        struct reading reading = {
            code_value_plus(code_value_of(bases[i]), at_entry->frame_offset - offset),
            .doubt = path->doubt};
        reading.fp = find_saved(state, REGISTER_FP, reading.frame);
        reading.extra = reading.return_address = find_saved(state, REGISTER_EXTRA, reading.frame);
        if (at_entry->return_offset != SAVED_UNCHANGED) {
            reading.return_address = code_value_plus(reading.frame, at_entry->return_offset);
            reading.return_address.loads++;
        }
        add_reading(search, reading);
        return;
    }
}

static bool is_kept(const struct code_state *state, uint8_t reg)
{
    return code_value_equal(state->registers[reg], code_value_of(reg));
}

/* A path that has run into the next function makes its calls a return address further down. */
static void pass_call(struct path *path)
{
    const struct code_value sp = path->state.registers[REGISTER_SP];
    int32_t distance = 0;
    if (path->called_sp.base == BASE_UNKNOWN)
        path->called_sp = sp;
    code_value_distance(sp, path->called_sp, &distance);
    path->doubt = MAXIMUM(path->doubt,
                          distance % arch_convention.stack_alignment ? DOUBT_CALL : DOUBT_RETURN);
}

/* Returns whether the path goes on in this round. */
static bool advance(struct search *search, struct path *path, const struct instruction *instruction)
{
    code_state_apply(&path->state, instruction);
    path->address += instruction->length;
    switch (instruction->flow) {
    case FLOW_NEXT:
        return true;
    case FLOW_BRANCH:
        postpone(search, path, instruction->target, search->round);
        return true;
    case FLOW_JUMP:
        path->address = instruction->target;
        return true;
    case FLOW_CALL:
        pass_call(path);
        postpone(search, path, path->address, search->round + 1);
        return false;
    case FLOW_COMPUTED_JUMP: /* One of a jump table's targets usually comes next. */
        path->doubt = MAXIMUM(path->doubt, DOUBT_JUMP);
        postpone(search, path, path->address, search->round + 1);
        take_exit(search, path);
        search->may_go_on = true;
        return false;
    case FLOW_LEAVE:
        take_exit(search, path);
        search->may_go_on = true;
        return false;
    case FLOW_DATA: /* Anything may follow a call that never returns. */
        search->may_go_on |= search->round == 0;
        return false;
    default:
        return false;
    }
}

static void follow(struct search *search, struct path *path)
{
    struct instruction instruction;
    do {
        struct visit *const visit = visit_once(search, path);
        if (visit && search->goal != 0 && path->address == search->goal)
            take_goal(search, path);
        if (!visit || !decode_at(search->source, &search->window, path->address, &instruction)) {
            search->may_go_on = true;
            return;
        }
        if (search->round == 0 && is_kept(&path->state, REGISTER_SP)) {
            visit->length = instruction.length;
            visit->kept = (is_kept(&path->state, REGISTER_FP) ? KEPT_FP : 0) |
                          (is_kept(&path->state, REGISTER_EXTRA) ? KEPT_EXTRA : 0);
        }
    } while (advance(search, path, &instruction));
}

static void run(struct search *search, bool interrupted)
{
    struct path path = {.called_sp = code_value_of(BASE_UNKNOWN)};
    code_state_begin(&path.state);
    if (!interrupted)
        pass_call(&path);
    postpone(search, &path, search->origin, 0);
    for (; search->waiting[search->round % 2] > 0 && !is_likely(search->readings); search->round++)
        for (size_t *const count = &search->waiting[search->round % 2]; *count > 0;) {
            path = search->memory->waiting[search->round % 2][--*count];
            follow(search, &path);
        }
    for (size_t i = 0; search->stack_varies && i < search->readings->count; i++) {
        struct reading *const reading = &search->readings->list[i];
        if (reading->frame.base == REGISTER_SP)
            reading->doubt = MAXIMUM(reading->doubt, DOUBT_JUMP);
    }
}

/* A rule holds wherever the registers that it relies on are as they were. */
static void share_rule(const struct search *search, const struct rule *rule, rule_receiver *receive,
                       void *context)
{
    const unsigned needed =
        (rule->base == REGISTER_FP || rule->fp_offset == SAVED_UNCHANGED ? KEPT_FP : 0) |
        (rule->base == REGISTER_EXTRA || rule->extra_offset == SAVED_UNCHANGED ? KEPT_EXTRA : 0);
    uint64_t start = 0, limit = 0;
    for (size_t i = 0; i < search->visit_count; i++) {
        const struct visit *const visit = &search->memory->visits[search->memory->order[i]];
        const uint64_t address =
            search->origin + (uint64_t)(int32_t)(visit->key ^ key_of(search, search->origin));
        if (visit->length == 0 || (visit->kept & needed) != needed)
            continue;
        if (address != limit && start < limit)
            receive(context, start, limit, rule);
        start = address == limit ? start : address;
        limit = address + visit->length;
    }
    if (start < limit)
        receive(context, start, limit, rule);
}

static void free_memory(struct memory *const *memory)
{
    if (*memory)
        pages_free(*memory, sizeof **memory);
}

void code_read_to_exit(const struct code_source *source, uint64_t address, bool interrupted,
                       struct readings *readings, rule_receiver *receive, void *context)
{
    *readings = (struct readings){0};
    CLEANUP(free_memory) struct memory *const memory = pages_allocate(sizeof *memory);
    struct search search = {source, address, .readings = readings, .memory = memory};
    if (!memory)
        return;
    run(&search, interrupted);
    readings->only_ends = !search.may_go_on && search.visit_count <= ENDING_INSTRUCTIONS_MAX;
    struct rule rule;
    if (receive && is_certain(readings) && reading_to_rule(&readings->list[0], &rule))
        share_rule(&search, &rule, receive, context);
}

void code_spread_rule(const struct code_source *source, uint64_t address, const struct rule *rule,
                      rule_receiver *receive, void *context)
{
    struct readings readings = {0};
    CLEANUP(free_memory) struct memory *const memory = pages_allocate(sizeof *memory);
    struct search search = {source, address, .readings = &readings, .memory = memory,
                            .is_brief = true};
    if (memory)
        run(&search, true);
    if (memory && !search.stack_varies)
        share_rule(&search, rule, receive, context);
}

bool code_read_from_entry(const struct code_source *source, uint64_t entry, uint64_t address,
                          struct reading *reading)
{
    struct readings readings = {0};
    CLEANUP(free_memory) struct memory *const memory = pages_allocate(sizeof *memory);
    struct search search = {source, entry, address, &readings, .memory = memory};
    if (memory && address != 0)
        run(&search, true);
    if (readings.count > 0)
        *reading = readings.list[0];
    return readings.count > 0;
}

bool code_moves_stack(const struct code_source *source, uint64_t entry)
{
    struct code_window window = {0};
    struct instruction instruction;
    for (int i = 0;
         i < PROLOGUE_INSTRUCTIONS_MAX && decode_at(source, &window, entry, &instruction) &&
         instruction.flow <= FLOW_BRANCH;
         i++, entry += instruction.length)
        for (size_t j = 0; j < instruction.effect_count; j++) {
            const struct effect *const effect = &instruction.effects[j];
            if (effect->kind == EFFECT_COPY && effect->reg == REGISTER_SP &&
                effect->base == REGISTER_SP && effect->offset < 0)
                return true;
        }
    return false;
}

static bool saved_offset(struct code_value value, uint8_t reg, struct code_value frame,
                         int32_t *offset)
{
    *offset = value.base >= REGISTER_COUNT ? SAVED_NOWHERE : SAVED_UNCHANGED;
    return value.base >= REGISTER_COUNT || code_value_equal(value, code_value_of(reg)) ||
           (code_value_distance(code_value_source(value), frame, offset) && *offset < 0 &&
            *offset > SAVED_NOWHERE);
}

bool reading_to_rule(const struct reading *reading, struct rule *rule)
{
    const struct code_value frame = reading->frame;
    struct rule result = {.kind = RULE_FRAME, .base = frame.base, .frame_offset = frame.offsets[0]};
    int32_t extra_offset;
    if (!(frame.loads == 0 && (frame.base == REGISTER_SP || frame.base == REGISTER_FP ||
                               frame.base == REGISTER_EXTRA)) ||
        !saved_offset(reading->return_address, REGISTER_EXTRA, frame, &result.return_offset) ||
        result.return_offset == SAVED_NOWHERE ||
        !saved_offset(reading->fp, REGISTER_FP, frame, &result.fp_offset) ||
        !saved_offset(reading->extra, REGISTER_EXTRA, frame, &extra_offset))
        return false;
    result.extra_offset = (int16_t)extra_offset;
    *rule = result;
    return true;
}

/* 0 if it is not known. */
static uint64_t evaluate(struct code_value value, const struct registers *registers,
                         struct stack_view *stack)
{
    if (value.base >= REGISTER_COUNT)
        return 0;
    uint64_t result = registers->values[value.base] + (uint64_t)value.offsets[0];
    for (size_t i = 1; i <= value.loads; i++) {
        if (!stack_view_read(stack, result, &result))
            return 0;
        result += (uint64_t)value.offsets[i];
    }
    return result;
}

bool reading_follow(const struct reading *reading, struct stack_view *stack, struct cursor *cursor)
{
    const struct registers own = cursor->registers;
    const uint64_t frame = evaluate(reading->frame, &own, stack);
    const uint64_t caller = evaluate(reading->return_address, &own, stack);
    if (caller == 0 ||
        frame < own.values[REGISTER_SP] + (uint64_t)arch_convention.at_entry.frame_offset)
        return false;
    uint64_t *const values = cursor->registers.values;
    values[REGISTER_SP] = frame;
    values[REGISTER_PC] = arch_code_address(caller);
    values[REGISTER_FP] = evaluate(reading->fp, &own, stack);
    values[REGISTER_EXTRA] = evaluate(reading->extra, &own, stack);
    cursor->interrupted = cursor->guessed = false;
    return true;
}
