/* Says which functions a frame stands for. The stack is as it was at the sample, but the heap is as
 * it is now. A function is believed if the handler noted it, or the thread is still asleep; for the
 * rest, see spans_sample. */
#include "collector/runtime/v8/stepper.h"

#include "collector/base/clock.h"

/* Where a note says whose a place is, what was read of it serves for this long. */
#define NOTED_CODE_NS (100 * (int64_t)MILLISECOND_NS)
#define NOTED_BYTECODE_NS SECOND_NS

void v8_add_frame(struct stepper *at, uint64_t id, int32_t line)
{
    struct pprofd_trace *const trace = at->trace;
    if (id == V8_WASM_FRAME && trace->count > 0 && trace->frames[trace->count - 1].id == id)
        return;
    at->is_full |= trace->count == trace->capacity;
    if (!at->is_full)
        trace->frames[trace->count++] = (struct pprofd_frame){.id = id, .detail = (uint32_t)line};
}

/* A builtin with no name only leads to other code, such as a promise's. */
static void add_line(struct stepper *at, struct v8_line line)
{
    if (v8_function_name(&at->v8->places.functions, line.function)[0])
        v8_add_frame(at, (uint64_t)at->v8->edition << V8_EDITION_SHIFT | line.function, line.line);
}

static void add_place(struct stepper *at, const struct v8_place *place)
{
    for (size_t i = 0; i < place->line_count; i++)
        add_line(at, v8_place_lines(&at->v8->places, place)[i]);
}

static const struct v8_function *function_at(const struct stepper *at, uint32_t number)
{
    return v8_function(&at->v8->places.functions, number);
}

static void add_function(struct stepper *at, uint32_t number)
{
    add_line(at, (struct v8_line){number, function_at(at, number)->first_line});
}

/* The frame's place in its bytecode; it has no lines if the frame has none. Sparkplug's frames keep
 * no offset, and Ignition saves its own only for a call. */
static struct v8_place bytecode_place(const struct stepper *at, uint32_t function, int64_t time_ns)
{
    const uint64_t bytecode = stack_word(at, at->fp - V8_FRAME_BYTECODE);
    const uint64_t saved = stack_word(at, at->fp - V8_FRAME_BYTECODE_OFFSET);
    const unsigned long *const registers = at->trace->registers->general;
    if (!v8_is_pointer(bytecode))
        return (struct v8_place){0};
    uint64_t offset = 0;
    if (v8_is_integer(saved) && saved != 0) {
        offset = (uint32_t)v8_integer(saved);
        if (at->interrupted && registers[V8_REGISTER_BYTECODE] == bytecode &&
            registers[V8_REGISTER_BYTECODE_OFFSET] <= UINT16_MAX)
            offset = registers[V8_REGISTER_BYTECODE_OFFSET];
        offset += V8_POINTER_TAG;
    }
    return v8_place_in_bytecode(&at->v8->places, &at->v8->heap, bytecode, (uint32_t)offset,
                                function, time_ns);
}

static uint64_t shared_now(const struct stepper *at)
{
    struct v8_heap *const heap = &at->v8->heap;
    return v8_field(heap, at->function, heap->layout.load.function_shared);
}

/* The frame's function as it was at the sample. Its object is 0 if that is not known. */
static struct v8_key key_at_sample(const struct stepper *at)
{
    const struct pprofd_frame *const notes = at->trace->notes;
    for (size_t i = 0; i < at->trace->note_count; i++)
        if ((uintptr_t)notes[i].stack_address == at->function)
            return (struct v8_key){notes[i].id, notes[i].detail};
    return at->v8->process->is_asleep ? v8_function_key(&at->v8->heap, shared_now(at))
                                      : (struct v8_key){0};
}

/* A function that has been moved has a second record. */
static bool is_place_of(const struct stepper *at, const struct v8_place *place, struct v8_key key)
{
    const uint32_t function = v8_place_function(&at->v8->places, place);
    return function && function_at(at, function)->key.fingerprint == key.fingerprint;
}

/* Null for a builtin. */
static struct v8_script *script_of(const struct stepper *at, uint32_t function)
{
    const uint32_t script = function_at(at, function)->script;
    return script ? v8_script(&at->v8->places.functions.scripts, script) : NULL;
}

/* Ignition's frames and Sparkplug's have it. */
static bool has_bytecode(const struct stepper *at)
{
    return v8_is_pointer(stack_word(at, at->fp - V8_FRAME_BYTECODE));
}

/* Of the builtins that make a call, only the interpreter runs a script's function. The others may
 * have one in their frame by chance, as when they save registers. */
static bool is_stub_frame(const struct stepper *at)
{
    const uint64_t offset = stack_word(at, at->fp - V8_FRAME_BYTECODE_OFFSET);
    return at->region == V8_BUILTIN_CODE && !at->interrupted &&
           !(has_bytecode(at) && v8_is_integer(offset) && offset != 0);
}

/* A builtin that has a name is as old as its isolate. Returns whether it was one. */
static bool add_builtin(struct stepper *at, uint32_t function)
{
    const bool is_builtin = function && !script_of(at, function);
    if (is_builtin)
        add_function(at, function);
    return is_builtin;
}

static uint32_t find_function(const struct stepper *at, struct v8_key key)
{
    return v8_functions_find(&at->v8->places.functions, &at->v8->heap, key);
}

static struct v8_place noted_code_place(const struct stepper *at, struct v8_key key)
{
    struct v8 *const v8 = at->v8;
    if (at->region == V8_BUILTIN_CODE)
        return (struct v8_place){0};
    const struct v8_place place = v8_place_in_code(&v8->places, &v8->heap, at->pc, at->interrupted,
                                                   at->sample_ns - NOTED_CODE_NS);
    const bool fits =
        place.kind == V8_BASELINE_CODE ? has_bytecode(at) : is_place_of(at, &place, key);
    return fits ? place : code_place(at, at->pc, at->interrupted);
}

static void add_known(struct stepper *at, struct v8_key key)
{
    struct v8_place place = noted_code_place(at, key);
    const uint32_t function = is_place_of(at, &place, key)
                                  ? v8_place_function(&at->v8->places, &place)
                                  : find_function(at, key);
    if (add_builtin(at, function) || is_stub_frame(at))
        return;
    struct v8_script *const script = function ? script_of(at, function) : NULL;
    /* A builtin that was interrupted is in a stub's frame, or has hidden where it returns to. */
    if (!script || (at->region == V8_BUILTIN_CODE && !has_bytecode(at))) {
        v8_add_frame(at, V8_UNKNOWN_FRAME, 0);
        return;
    }
    script->known_ns = MINIMUM(script->known_ns, at->sample_ns);
    if (place.kind != V8_OPTIMIZED_CODE && place.kind != V8_BASELINE_CODE)
        place = bytecode_place(at, function, at->sample_ns - NOTED_BYTECODE_NS);
    if (is_place_of(at, &place, key))
        add_place(at, &place);
    else
        add_function(at, function);
}

/* Without a note, a place may have been another function's at the sample. It was not if it was read
 * alike before and after. */
static bool spans_sample(const struct stepper *at, const struct v8_place *place)
{
    return place->line_count > 0 && place->first_read_ns < at->sample_ns &&
           place->checked_ns >= at->sample_ns;
}

/* Nor if the stack agrees with it, unless all was made anew at the old addresses, as when scripts
 * come and go. So the script must be older than the sample. */
static bool is_in_older_script(const struct stepper *at, const struct v8_place *place)
{
    const uint32_t function = v8_place_function(&at->v8->places, place);
    const struct v8_script *const script = function ? script_of(at, function) : NULL;
    return script && script->known_ns <= at->sample_ns && place->checked_ns >= at->sample_ns;
}

static bool frame_leads_to(const struct stepper *at, const struct v8_place *place)
{
    const uint32_t function = v8_place_function(&at->v8->places, place);
    return function && shared_now(at) == function_at(at, function)->key.object;
}

static void add_unnoted(struct stepper *at)
{
    struct v8_place place = at->region == V8_BUILTIN_CODE ? (struct v8_place){0}
                                                          : code_place(at, at->pc, at->interrupted);
    const bool is_optimized = place.kind == V8_OPTIMIZED_CODE;
    if (!is_optimized && !is_stub_frame(at))
        place = bytecode_place(at, 0, at->sample_ns);
    if (!is_optimized && (!place.line_count || place.checked_ns < at->sample_ns)) {
        const uint32_t function = find_function(at, v8_function_key(&at->v8->heap, shared_now(at)));
        if ((at->region == V8_BUILTIN_CODE && add_builtin(at, function)) || is_stub_frame(at))
            return;
        place = bytecode_place(at, function, at->sample_ns);
    }
    if (spans_sample(at, &place) || (is_in_older_script(at, &place) && frame_leads_to(at, &place)))
        add_place(at, &place);
    else
        v8_add_frame(at, V8_UNKNOWN_FRAME, 0);
}

void v8_add_functions(struct stepper *at)
{
    const struct v8_key key = key_at_sample(at);
    if (key.object)
        add_known(at, key);
    else
        add_unnoted(at);
}

void v8_add_frameless(struct stepper *at, const struct v8_place *place)
{
    if (spans_sample(at, place) || is_in_older_script(at, place))
        add_place(at, place);
    else
        v8_add_frame(at, V8_UNKNOWN_FRAME, 0);
}

bool v8_frame_owns(const struct stepper *at, const struct v8_place *place)
{
    const struct v8_key key = key_at_sample(at);
    return key.object ? is_place_of(at, place, key) : frame_leads_to(at, place);
}
