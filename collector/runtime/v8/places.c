#include "collector/runtime/v8/places.h"

#include "collector/base/clock.h"
#include "collector/runtime/v8/positions.h"

#include <string.h>

enum {
    SLOTS = 1 << 13,
    LINES_BYTES_MAX = 4 << 20,
    INLINED_MAX = 64,
    SHARED_DATA = 8,    /* the offset of a SharedFunctionInfo's bytecode, or what leads to it */
    WRAPPED_OBJECT = 8, /* that of what an InterpreterData or a wrapper stands for */
    BYTECODE_BYTES_MAX = 64 << 20,
};

static struct v8_place *slot_for(struct v8_places *places, uint64_t address)
{
    if (!places->slots.data && !buffer_extend(&places->slots, SLOTS * sizeof(struct v8_place)))
        return NULL;
    return (struct v8_place *)places->slots.data + hash_word(address) % SLOTS;
}

static struct v8_line line_of(const struct v8_functions *functions, uint32_t number,
                              struct v8_position at)
{
    const struct v8_function *const function = v8_function(functions, number);
    return (struct v8_line){
        number, at.position < 0 || !function->script
                    ? function->first_line
                    : v8_script_line(&functions->scripts, function->script, (uint32_t)at.position)};
}

static void keep_lines(struct v8_places *places, struct v8_place *place,
                       const struct v8_line *lines, size_t count)
{
    place->first_line = (uint32_t)BUFFER_COUNT(&places->lines, struct v8_line);
    if (count > 0 && places->lines.size < LINES_BYTES_MAX &&
        buffer_append(&places->lines, lines, count * sizeof *lines) == 0)
        place->line_count = (uint8_t)count;
}

static uint64_t outermost_function(struct v8_heap *heap, const struct v8_code *code)
{
    const uint64_t found =
        v8_element(heap, code->deoptimization, heap->layout.version.deoptimization_function);
    return v8_type(heap, found) == heap->layout.shared_type ? found
                                                            : v8_field(heap, found, WRAPPED_OBJECT);
}

/* Returns how many, or 0 if any of the functions cannot be read. */
static size_t read_lines(struct v8_functions *functions, struct v8_heap *heap,
                         const struct v8_code *code, struct v8_position at,
                         struct v8_line lines[INLINED_MAX])
{
    const uint64_t outermost = outermost_function(heap, code);
    for (size_t count = 0; count < INLINED_MAX;) {
        const struct v8_position inner = at;
        const uint64_t shared = inner.inlining < 0
                                    ? outermost
                                    : v8_leave_inlined(heap, code->deoptimization, outermost, &at);
        const uint32_t function = v8_functions_find(functions, heap, v8_function_key(heap, shared));
        if (!function)
            break;
        lines[count++] = line_of(functions, function, inner);
        if (inner.inlining < 0)
            return count;
    }
    return 0;
}

static bool has_signature(struct v8_heap *heap, uint64_t object, uint64_t signature)
{
    const struct v8_code code = v8_code_read(heap, object);
    return code.object && hash_bytes(&code, sizeof code) == signature;
}

/* A program that makes and drops functions in a loop may put each one's code at the addresses of
 * the last one's, so the function must still be there too. */
static bool is_unchanged(const struct v8_places *places, struct v8_heap *heap,
                         const struct v8_place *place)
{
    const uint32_t function = v8_place_function(places, place);
    const struct v8_key key =
        function ? v8_function(&places->functions, function)->key : (struct v8_key){0};
    return has_signature(heap, place->owner, place->signature) &&
           v8_function_key(heap, key.object).fingerprint == key.fingerprint;
}

static struct v8_place read_code_place(struct v8_places *places, struct v8_heap *heap,
                                       uint64_t address, bool interrupted)
{
    const struct v8_code code = v8_code_find(heap, address);
    struct v8_place place = {.address = address,
                             .owner = code.object,
                             .signature = hash_bytes(&code, sizeof code),
                             .kind = (uint8_t)code.kind};
    if (code.kind == V8_OPTIMIZED_CODE) {
        place.is_frameless = interrupted && v8_code_is_frameless(heap, &code, address);
        const bool has_position =
            interrupted ? !place.is_frameless : !v8_is_deoptimization_exit(heap, address + 1);
        const struct v8_position at =
            has_position ? v8_position_find(heap, code.positions, address - code.start)
                         : V8_NO_POSITION;
        struct v8_line lines[INLINED_MAX];
        const size_t count = read_lines(&places->functions, heap, &code, at, lines);
        if (has_signature(heap, code.object, place.signature))
            keep_lines(places, &place, lines, count);
        if (place.line_count == 0)
            place.signature = 0; /* so that it is tried again */
    }
    place.first_read_ns = place.checked_ns = monotonic_ns();
    return place;
}

struct v8_place v8_place_in_code(struct v8_places *places, struct v8_heap *heap, uint64_t pc,
                                 bool interrupted, int64_t time_ns)
{
    const uint64_t address = pc - !interrupted;
    struct v8_place *const slot = slot_for(places, address);
    if (!slot)
        return (struct v8_place){0};
    const bool is_known = slot->address == address;
    if (is_known && slot->checked_ns >= time_ns)
        return *slot;
    const int64_t now_ns = monotonic_ns();
    if (is_known && is_unchanged(places, heap, slot)) {
        slot->checked_ns = now_ns;
        return *slot;
    }
    const struct v8_place place = read_code_place(places, heap, address, interrupted);
    if (place.owner || !is_known || !slot->owner)
        *slot = place;
    return *slot;
}

static bool owns_bytecode(struct v8_heap *heap, struct v8_key function, uint64_t bytecode)
{
    uint64_t data = v8_field(heap, function.object, SHARED_DATA);
    const struct v8_code baseline =
        data == bytecode ? (struct v8_code){0} : v8_code_read(heap, data);
    if (baseline.kind == V8_BASELINE_CODE)
        data = baseline.deoptimization;
    return (data == bytecode || v8_field(heap, data, WRAPPED_OBJECT) == bytecode) &&
           v8_function_key(heap, function.object).fingerprint == function.fingerprint;
}

/* V8 makes a bytecode's table of positions only once it needs it: for a stack trace, or to optimize
 * the function. Until then the line is the function's first. */
struct v8_place v8_place_in_bytecode(struct v8_places *places, struct v8_heap *heap,
                                     uint64_t bytecode, uint32_t offset, uint32_t function,
                                     int64_t time_ns)
{
    struct v8_place *const slot = slot_for(places, bytecode + offset);
    if (!slot || offset > BYTECODE_BYTES_MAX)
        return (struct v8_place){0};
    const struct v8_functions *const functions = &places->functions;
    const uint32_t known = slot->address == bytecode + offset && slot->owner == bytecode
                               ? v8_place_function(places, slot)
                               : 0;
    if (known && slot->checked_ns >= time_ns && (known == function || !function))
        return *slot;

    const int64_t now_ns = monotonic_ns();
    const uint64_t table = v8_field(heap, bytecode, heap->layout.version.bytecode_positions);
    const bool is_same = known && owns_bytecode(heap, v8_function(functions, known)->key, bytecode);
    if (is_same && table == slot->signature) {
        slot->checked_ns = now_ns;
        return *slot;
    }
    const uint32_t owner = is_same ? known : function;
    const struct v8_position at =
        offset < heap->layout.bytecode_start
            ? V8_NO_POSITION
            : v8_position_find(heap, table, offset - heap->layout.bytecode_start);
    if (!owner || !owns_bytecode(heap, v8_function(functions, owner)->key, bytecode) ||
        v8_field(heap, bytecode, heap->layout.version.bytecode_positions) != table)
        return known ? *slot : (struct v8_place){0};
    const struct v8_line line = line_of(functions, owner, at);
    *slot = (struct v8_place){.address = bytecode + offset,
                              .owner = bytecode,
                              .signature = table,
                              .first_read_ns = is_same ? slot->first_read_ns : monotonic_ns(),
                              .checked_ns = now_ns};
    keep_lines(places, slot, &line, 1);
    return *slot;
}

bool v8_places_are_crowded(const struct v8_places *places)
{
    return places->lines.size > LINES_BYTES_MAX / 4 * 3 ||
           v8_functions_are_crowded(&places->functions);
}

void v8_places_free(struct v8_places *places)
{
    v8_functions_free(&places->functions);
    buffer_free(&places->slots);
    buffer_free(&places->lines);
}
