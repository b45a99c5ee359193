/* All of V8's frames are linked by frame pointer. Only the code that was interrupted may have no
 * frame. */
#include "collector/runtime/v8/stepper.h"

enum {
    FRAMES_MAX = 4 * STACK_FRAMES_MAX, /* in one step, with those that are not shown */
    LEAF_WORDS_MAX = 32,               /* that code with no frame may have pushed */
};

/* An isolate's generated code lies within this. WebAssembly's is mapped at random. */
#define CODE_RANGE_BYTES (512 * MIB)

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

/* Before V8 11, its frame begins with the string that it searches. */
static bool is_regexp_frame(const struct stepper *at)
{
    const uint16_t type = at->v8->heap.layout.regexp_frame;
    if (type != 0)
        return has_type(at, type);
    return at->region != V8_BUILTIN_CODE && v8_is_pointer(at->marker) &&
           code_place(at, at->pc, at->interrupted).kind == V8_REGEXP_CODE;
}

static void show_frame(struct stepper *at)
{
    if (is_function_frame(at)) {
        v8_add_functions(at);
    } else if (has_type(at, at->v8->heap.layout.wasm_frame)) {
        v8_add_frame(at, V8_WASM_FRAME, 0);
    } else if (is_regexp_frame(at)) {
        v8_add_frame(at, V8_REGEXP_FRAME, 0);
    }
}

static bool is_v8_code(const struct stepper *at, uint64_t address)
{
    const enum v8_code_region region = region_of(at, address);
    return region == V8_BUILTIN_CODE || region == V8_GENERATED_CODE;
}

/* Whether the stack is as at the start or the end of a function. */
static bool stack_is_frameless(const struct stepper *at)
{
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
        if (v8_frame_owns(at, &place))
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
    if (place.is_frameless && stack_is_frameless(at)) {
        v8_add_frameless(at, &place);
    } else if (place.kind == V8_REGEXP_CODE && offset >= 0) {
        v8_add_frame(at, V8_REGEXP_FRAME, 0);
    } else if (is_generated && place.kind == V8_NO_CODE) {
        const bool is_far = caller && at->pc - caller + CODE_RANGE_BYTES > 2 * CODE_RANGE_BYTES;
        if (is_far || has_type(at, v8->heap.layout.js_to_wasm_frame))
            v8_add_frame(at, V8_WASM_FRAME, 0);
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

static bool has_v8_shape(const struct stepper *at)
{
    return is_function_frame(at) || v8_is_marker(at->marker);
}

/* A frame that is still being made has no shape yet, but its caller's has. */
static bool is_begun_for_v8(const struct stepper *at)
{
    if (at->fp - at->sp >= V8_FRAME_ARGUMENT_COUNT)
        return false;
    struct stepper caller = *at;
    enter(&caller, stack_word(at, at->fp + V8_WORD), at->fp + 2 * (uint64_t)V8_WORD,
          stack_word(at, at->fp), false);
    return caller.region != V8_NATIVE_CODE && has_v8_shape(&caller);
}

/* Whole gaps between modules are claimed, where other compilers may have code too. */
static bool is_v8_frame(const struct stepper *at)
{
    if (at->region == V8_NATIVE_CODE)
        return false;
    return at->region == V8_BUILTIN_CODE || has_v8_shape(at) || is_begun_for_v8(at) ||
           code_place(at, at->pc, at->interrupted).kind != V8_NO_CODE;
}

static enum pprofd_trace_result step_to_native(struct stepper *at)
{
    for (size_t count = 0; count < FRAMES_MAX && at->region != V8_NATIVE_CODE; count++) {
        uintptr_t fp, pc;
        if (at->fp < at->sp || at->fp % V8_WORD != 0)
            return PPROFD_TRACE_FAILURE;
        show_frame(at);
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

static bool is_in_file(const struct v8 *v8, uint64_t address)
{
    const struct address_space *const space = v8->process->space;
    const struct placement *const placement = address_space_find(space, address, space->generation);
    return placement && placement->is_elf;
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
    /* With no function to count it as, as when C++ has called code that has yet to make its frame,
     * the code itself is shown. */
    if (result == PPROFD_TRACE_SUCCESS && trace->count == 0 && !is_in_file(v8, registers->pc))
        v8_add_frame(&at, V8_UNKNOWN_FRAME, 0);
    registers->pc = at.pc;
    registers->sp = at.sp;
    registers->fp = at.fp;
    registers->general[REGISTER_EXTRA] = 0;
    return result;
}
