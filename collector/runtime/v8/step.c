/* All of V8's frames are linked by frame pointer, so the work is in naming them. The stack is as it
 * was at the sample, but the heap is as it is now. A function is believed if the handler noted it,
 * or the thread is still asleep; for the rest, see is_trusted. */
#include "collector/runtime/v8/step.h"

#include "collector/base/clock.h"

enum {
    FRAMES_MAX = 4 * STACK_FRAMES_MAX, /* in one step, with those that are not shown */
    LEAF_WORDS_MAX = 32,               /* that code with no frame may have pushed */
};

/* Where a note says whose a place is, what was read of it serves for this long. */
#define NOTED_CODE_NS (100 * (int64_t)MILLISECOND_NS)
#define NOTED_BYTECODE_NS SECOND_NS

/* An isolate's generated code lies within this. WebAssembly's is mapped at random. */
#define CODE_RANGE_BYTES (512 * MIB)

struct stepper {
    struct v8 *v8;
    struct pprofd_trace *trace;
    int64_t sample_ns;
    bool is_full;
    /* The frame in hand. A slot that it has yet to push is 0. */
    uint64_t pc, sp, fp;
    bool interrupted;
    enum v8_code_region region;
    uint64_t marker, function, arguments;
};

static uint64_t stack_word(const struct stepper *at, uint64_t address)
{
    uintptr_t word;
    return address >= at->sp && at->trace->read_stack(at->trace, address, &word) == 0 ? word : 0;
}

static enum v8_code_region region_of(const struct stepper *at, uint64_t address)
{
    return v8_code_region(&at->v8->builtins, at->v8->process->space, address);
}

static void enter(struct stepper *at, uint64_t pc, uint64_t sp, uint64_t fp, bool interrupted)
{
    at->pc = pc;
    at->sp = sp;
    at->fp = fp;
    at->interrupted = interrupted;
    at->region = region_of(at, pc - !interrupted);
    at->marker = stack_word(at, fp - V8_FRAME_MARKER);
    at->function = stack_word(at, fp - V8_FRAME_FUNCTION);
    at->arguments = fp - sp >= V8_FRAME_ARGUMENT_COUNT
                        ? stack_word(at, fp - V8_FRAME_ARGUMENT_COUNT)
                        : UINT64_MAX;
}

static bool is_function_frame(const struct stepper *at)
{
    return v8_is_function_frame(at->marker, at->function, at->arguments);
}

static bool has_type(const struct stepper *at, uint16_t type)
{
    return type != 0 && at->marker == 2U * type;
}

static void add(struct stepper *at, uint64_t id, int32_t line)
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
        add(at, (uint64_t)at->v8->edition << V8_EDITION_SHIFT | line.function, line.line);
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

static struct v8_place code_place(const struct stepper *at, uint64_t pc, bool interrupted)
{
    return v8_place_in_code(&at->v8->places, &at->v8->heap, pc, interrupted, at->sample_ns);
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
    const bool is_builtin = function && !script_of(at, function) && at->region == V8_BUILTIN_CODE;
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
        add(at, V8_UNKNOWN_FRAME, 0);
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

/* Without a note, the place may have been another function's at the sample. It was not if it was
 * read alike before and after. Nor if something else `agrees`, unless both were made anew at their
 * old addresses, as when scripts come and go; so the script must be older than the sample. */
static bool is_trusted(const struct stepper *at, const struct v8_place *place,
                       bool (*agrees)(const struct stepper *at, uint32_t function))
{
    const uint32_t function = v8_place_function(&at->v8->places, place);
    if (!function || place->checked_ns < at->sample_ns)
        return false;
    const struct v8_script *const script = script_of(at, function);
    return place->first_read_ns < at->sample_ns ||
           (script && script->known_ns <= at->sample_ns && agrees(at, function));
}

static bool frame_leads_to(const struct stepper *at, uint32_t function)
{
    return shared_now(at) == function_at(at, function)->key.object;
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
        if (add_builtin(at, function) || is_stub_frame(at))
            return;
        place = bytecode_place(at, function, at->sample_ns);
    }
    if (is_trusted(at, &place, frame_leads_to))
        add_place(at, &place);
    else
        add(at, V8_UNKNOWN_FRAME, 0);
}

/* Before V8 11, its frame begins with the string that it searches. */
static bool is_regexp_frame(const struct stepper *at)
{
    const uint16_t type = at->v8->heap.layout.regexp_frame;
    if (type != 0)
        return has_type(at, type);
    return at->region != V8_BUILTIN_CODE && v8_is_pointer(at->marker) &&
           code_place(at, at->pc, at->interrupted).kind == V8_REGEXP_CODE;
}

static void add_frame(struct stepper *at)
{
    if (is_function_frame(at)) {
        const struct v8_key key = key_at_sample(at);
        if (key.object)
            add_known(at, key);
        else
            add_unnoted(at);
    } else if (has_type(at, at->v8->heap.layout.wasm_frame)) {
        add(at, V8_WASM_FRAME, 0);
    } else if (is_regexp_frame(at)) {
        add(at, V8_REGEXP_FRAME, 0);
    }
}

static bool is_v8_code(const struct stepper *at, uint64_t address)
{
    const enum v8_code_region region = region_of(at, address);
    return region == V8_BUILTIN_CODE || region == V8_GENERATED_CODE;
}

/* Whether the stack is as at the start or the end of a function. */
static bool stack_is_frameless(const struct stepper *at, uint32_t function)
{
    (void)function;
    return at->fp - at->sp < V8_FRAME_ARGUMENT_COUNT || is_v8_code(at, stack_word(at, at->sp)) ||
           is_v8_code(at, stack_word(at, at->sp + V8_WORD));
}

/* If the optimized function that owns the frame has called code that has none, the address to which
 * that returns; or else 0. It shows which inlined function made the call. */
static uint64_t find_return_address(const struct stepper *at)
{
    if (!is_function_frame(at))
        return 0;
    const uint64_t limit =
        MINIMUM(at->fp - V8_FRAME_ARGUMENT_COUNT, at->sp + LEAF_WORDS_MAX * (uint64_t)V8_WORD);
    for (uint64_t address = at->sp; address < limit; address += V8_WORD) {
        const uint64_t word = stack_word(at, address);
        if (region_of(at, word) != V8_GENERATED_CODE)
            continue;
        const struct v8_place place = code_place(at, word, false);
        const uint32_t function = v8_place_function(&at->v8->places, &place);
        const struct v8_key key = key_at_sample(at);
        if (function && (key.object ? is_place_of(at, &place, key) : frame_leads_to(at, function)))
            return word;
    }
    return 0;
}

/* The code that was interrupted may have no frame just now. Then this shows it, if it is worth
 * showing, and goes on to its caller. */
static void leave_frameless_code(struct stepper *at)
{
    struct v8 *const v8 = at->v8;
    if (has_type(at, v8->heap.layout.wasm_frame))
        return;
    const bool is_generated = at->region != V8_BUILTIN_CODE;
    const struct v8_place place =
        is_generated ? code_place(at, at->pc, true) : (struct v8_place){0};
    if (place.kind == V8_OPTIMIZED_CODE && !place.is_frameless)
        return;
    const int offset = v8_return_address_offset(&v8->heap, at->pc);
    uint64_t caller = offset < 0 ? find_return_address(at) : 0;
    if (place.is_frameless && stack_is_frameless(at, 0)) {
        if (v8->process->is_asleep || is_trusted(at, &place, stack_is_frameless))
            add_place(at, &place);
        else
            add(at, V8_UNKNOWN_FRAME, 0);
    } else if (place.kind == V8_REGEXP_CODE && offset >= 0) {
        add(at, V8_REGEXP_FRAME, 0);
    } else if (is_generated && place.kind == V8_NO_CODE) {
        const bool is_far = caller && at->pc - caller + CODE_RANGE_BYTES > 2 * CODE_RANGE_BYTES;
        if (is_far || has_type(at, v8->heap.layout.js_to_wasm_frame))
            add(at, V8_WASM_FRAME, 0);
        else
            caller = 0; /* the code has been freed, and may have been the frame's own */
    }
    const uint64_t slot = at->sp + (uint64_t)offset;
    if (offset >= 0)
        enter(at, stack_word(at, slot), slot + V8_WORD, at->fp, false);
    else if (caller)
        enter(at, caller, at->sp, at->fp, false);
    else if (place.is_frameless)
        at->region = V8_BUILTIN_CODE; /* so that the frame is not taken for this code's */
}

/* Whole gaps between modules are claimed, where other compilers may have code too. */
static bool is_v8_frame(const struct stepper *at)
{
    if (at->region == V8_NATIVE_CODE)
        return false;
    return at->region == V8_BUILTIN_CODE || is_function_frame(at) || v8_is_marker(at->marker) ||
           code_place(at, at->pc, at->interrupted).kind != V8_NO_CODE;
}

static enum pprofd_trace_result step_to_native(struct stepper *at)
{
    for (size_t count = 0; count < FRAMES_MAX && at->region != V8_NATIVE_CODE; count++) {
        uintptr_t fp, pc;
        if (at->fp < at->sp || at->fp % V8_WORD != 0)
            return PPROFD_TRACE_FAILURE;
        add_frame(at);
        if (at->is_full)
            return PPROFD_TRACE_OVERFLOW;
        if (at->trace->read_stack(at->trace, at->fp, &fp) < 0 ||
            at->trace->read_stack(at->trace, at->fp + V8_WORD, &pc) < 0)
            return PPROFD_TRACE_FAILURE;
        const bool is_entry = v8_is_entry_marker(at->marker);
        enter(at, pc, at->fp + 2 * (uint64_t)V8_WORD, fp, false);
        if (is_entry)
            return pc != 0 ? PPROFD_TRACE_SUCCESS : PPROFD_TRACE_FAILURE;
    }
    return at->region == V8_NATIVE_CODE ? PPROFD_TRACE_SUCCESS : PPROFD_TRACE_OVERFLOW;
}

enum pprofd_trace_result v8_step(struct v8 *v8, struct pprofd_trace *trace)
{
    struct pprofd_registers *const registers = trace->registers;
    struct stepper at = {v8, trace, .sample_ns = v8->process->sample_ns};
    enter(&at, registers->pc, registers->sp, registers->fp, trace->interrupted);
    if (!is_v8_frame(&at))
        return PPROFD_TRACE_EMPTY;
    if (at.interrupted)
        leave_frameless_code(&at);
    const enum pprofd_trace_result result = step_to_native(&at);
    registers->pc = at.pc;
    registers->sp = at.sp;
    registers->fp = at.fp;
    registers->general[REGISTER_EXTRA] = 0;
    return result;
}
