#include "collector/runtime/luajit/traces.h"

#include "collector/base/clock.h"
#include "collector/runtime/luajit/objects.h"
#include "collector/runtime/luajit/place.h"

#include <string.h>

enum {
    WORD = sizeof(uint64_t),
    GLOBAL_BYTES = 3072, /* of a global state and the compiler's state that follows it */
    TRACES_MAX = 1 << 16,
    ALL_TRACES_MAX = 1 << 17,
    FIRST_TRACES = 8,
    NAMES_BYTES_MAX = 1 << 20,
    READ_INTERVAL_NS = 2 * MILLISECOND_NS,
    READ_TIME_DIVISOR = 20,
};

#define FOR_EACH_STATE(state, traces)                                                              \
    for (struct luajit_state *state = (traces)->states;                                            \
         (state) < (traces)->states + MINIMUM((traces)->state_count, (size_t)LUAJIT_STATES_MAX);   \
         (state)++)

#define READ(memory, address, object)                                                              \
    (process_read(memory, address, object, sizeof *(object)) == sizeof *(object))

uint64_t luajit_read_global(struct process_memory memory, uint64_t coroutine)
{
    struct luajit_coroutine object;
    return READ(memory, coroutine, &object) && object.type == LUAJIT_COROUTINE &&
                   object.function_id == 1
               ? object.global
               : 0;
}

bool luajit_traces_add_state(struct luajit_traces *traces, uint64_t global)
{
    FOR_EACH_STATE(state, traces)
    if (state->global == global)
        return false;
    struct luajit_state *const state = &traces->states[traces->state_count++ % LUAJIT_STATES_MAX];
    buffer_free(&state->traces);
    *state = (struct luajit_state){.global = global};
    return true;
}

/* One that is still being recorded has no code yet, and is left out. */
static bool read_trace(struct process_memory memory, uint64_t address, size_t number,
                       struct luajit_trace *trace)
{
    struct luajit_trace_object object;
    if (address == 0 || !READ(memory, address, &object) || object.type != LUAJIT_TRACE ||
        object.number != number)
        return false;
    *trace = (struct luajit_trace){.object = address,
                                   .start = object.code,
                                   .size = object.code_size,
                                   .spill_bytes = object.spill_bytes,
                                   .prototype = object.prototype,
                                   .bytecode = object.bytecode};
    return true;
}

static bool is_plausible(const struct luajit_trace_list *list)
{
    return list->traces != 0 && list->traces % WORD == 0 && list->count >= FIRST_TRACES &&
           list->count <= TRACES_MAX && list->free_number <= list->count;
}

static bool read_objects(struct process_memory memory, const struct luajit_trace_list *list,
                         struct buffer *objects)
{
    objects->size = 0;
    return is_plausible(list) && buffer_extend(objects, (size_t)list->count * WORD) &&
           process_read(memory, list->traces, objects->data, objects->size) == objects->size &&
           *(const uint64_t *)objects->data == 0;
}

/* Its place differs from build to build. It is the array in which a trace is at its own number. */
static uint64_t find_list(struct process_memory memory, uint64_t global, struct buffer *objects)
{
    uint8_t bytes[GLOBAL_BYTES];
    struct luajit_trace_list list;
    struct luajit_trace trace;
    const size_t size = process_read(memory, global, bytes, sizeof bytes);
    for (size_t at = 0; at + sizeof list <= size; at += WORD) {
        memcpy(&list, bytes + at, sizeof list);
        if (!read_objects(memory, &list, objects))
            continue;
        const uint64_t *const each = objects->data;
        for (size_t i = 1, tried = 0; i < list.count && tried < FIRST_TRACES;
             tried += each[i++] != 0)
            if (read_trace(memory, each[i], i, &trace))
                return global + at;
    }
    return 0;
}

static bool is_unchanged(struct process_memory memory, const struct luajit_trace *known,
                         size_t number)
{
    struct luajit_trace now;
    return read_trace(memory, known->object, number, &now) && now.start == known->start &&
           now.size == known->size && now.prototype == known->prototype &&
           now.bytecode == known->bytecode;
}

/* After a flush, a new trace may have the number and the address of an old one. So the oldest and
 * the newest are read again, and if either has changed, or any has gone, all are. */
static bool has_lost_any(struct process_memory memory, const struct luajit_state *state,
                         const struct buffer *objects)
{
    const struct luajit_trace *const known = state->traces.data;
    size_t first = 0, last = 0;
    for (size_t i = 1; i < BUFFER_COUNT(&state->traces, struct luajit_trace); i++) {
        if (!known[i].object)
            continue;
        if (i >= BUFFER_COUNT(objects, uint64_t) ||
            ((const uint64_t *)objects->data)[i] != known[i].object)
            return true;
        first = first ? first : i;
        last = i;
    }
    return first == 0 || !is_unchanged(memory, &known[first], first) ||
           !is_unchanged(memory, &known[last], last);
}

static size_t count_traces(struct luajit_traces *traces)
{
    size_t count = 0;
    FOR_EACH_STATE(state, traces)
    count += BUFFER_COUNT(&state->traces, struct luajit_trace);
    return count;
}

static void read_state(struct luajit_traces *traces, struct process_memory memory,
                       struct luajit_state *state, bool has_lost)
{
    struct buffer *const objects = &traces->scratch;
    struct luajit_trace_list list;
    const int64_t began_ns = monotonic_ns();
    if (state->list == 0)
        state->list = find_list(memory, state->global, objects);
    if (!READ(memory, state->list, &list) || !read_objects(memory, &list, objects))
        objects->size = 0;
    has_lost = has_lost || has_lost_any(memory, state, objects);
    const size_t count = BUFFER_COUNT(objects, uint64_t);
    const size_t size = count * sizeof(struct luajit_trace);
    if (size <= state->traces.size)
        state->traces.size = size;
    else if (count_traces(traces) < ALL_TRACES_MAX)
        buffer_extend(&state->traces, size - state->traces.size);

    struct luajit_trace *const known = state->traces.data;
    for (size_t i = 1; i < BUFFER_COUNT(&state->traces, struct luajit_trace); i++) {
        if (known[i].object && (!has_lost || is_unchanged(memory, &known[i], i)))
            continue;
        if (known[i].object)
            traces->flushed_ns = began_ns;
        if (!read_trace(memory, ((const uint64_t *)objects->data)[i], i, &known[i]) ||
            !known[i].size)
            known[i] = (struct luajit_trace){0};
        known[i].found_ns = monotonic_ns();
    }
    const int64_t ended_ns = monotonic_ns();
    state->dropped_ns = has_lost ? ended_ns : state->dropped_ns;
    state->due_ns =
        ended_ns + MAXIMUM((ended_ns - began_ns) * READ_TIME_DIVISOR, (int64_t)READ_INTERVAL_NS);
}

static struct luajit_trace *find_known(const struct luajit_state *state, uint64_t address)
{
    struct luajit_trace *const known = state->traces.data;
    for (size_t i = 0; i < BUFFER_COUNT(&state->traces, struct luajit_trace); i++)
        if (address - known[i].start < known[i].size)
            return &known[i];
    return NULL;
}

const struct luajit_trace *luajit_traces_find(struct luajit_traces *traces,
                                              struct process_memory memory, uint64_t address)
{
    FOR_EACH_STATE(state, traces)
    {
        const struct luajit_trace *const known = find_known(state, address);
        if (!known)
            continue;
        if (is_unchanged(memory, known,
                         (size_t)(known - (struct luajit_trace *)state->traces.data)))
            return known;
        read_state(traces, memory, state, true);
    }
    FOR_EACH_STATE(state, traces)
    {
        if (monotonic_ns() >= state->due_ns)
            read_state(traces, memory, state, false);
        const struct luajit_trace *const known = find_known(state, address);
        if (known)
            return known;
    }
    return NULL;
}

static void forget_names(struct luajit_traces *traces)
{
    traces->names.size = 0;
    FOR_EACH_STATE(state, traces)
    for (size_t i = 0; i < BUFFER_COUNT(&state->traces, struct luajit_trace); i++)
        ((struct luajit_trace *)state->traces.data)[i].name = 0;
}

static const char *name_of(struct luajit_traces *traces, struct process_memory memory,
                           struct luajit_trace *trace)
{
    char text[LUAJIT_PLACE_BYTES_MAX];
    if (traces->names.size > NAMES_BYTES_MAX)
        forget_names(traces);
    const size_t offset = traces->names.size;
    if (trace->name == 0 &&
        luajit_describe_place(memory, trace->prototype, trace->bytecode, text) &&
        buffer_append(&traces->names, text, strlen(text) + 1) == 0)
        trace->name = (uint32_t)offset + 1;
    return trace->name ? (const char *)traces->names.data + trace->name - 1 : NULL;
}

const char *luajit_traces_name(struct luajit_traces *traces, struct process_memory memory,
                               uint64_t address, int64_t time_ns)
{
    FOR_EACH_STATE(state, traces)
    {
        struct luajit_trace *const known = find_known(state, address);
        if (known)
            return MINIMUM(known->found_ns, state->dropped_ns) <= time_ns
                       ? name_of(traces, memory, known)
                       : NULL;
    }
    return NULL;
}

void luajit_traces_free(struct luajit_traces *traces)
{
    FOR_EACH_STATE(state, traces)
    buffer_free(&state->traces);
    buffer_free(&traces->names);
    buffer_free(&traces->scratch);
}
