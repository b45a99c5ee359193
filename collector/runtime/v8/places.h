/* What an address in generated code or in bytecode stands for: its functions, innermost first, and
 * their lines. V8 frees and moves both, so what is remembered is checked again for later samples.
 */
#pragma once

#include "collector/runtime/v8/code.h"
#include "collector/runtime/v8/functions.h"

struct v8_line {
    uint32_t function; /* its number */
    int32_t line;
};

struct v8_place {
    uint64_t address;
    uint64_t owner;     /* its Code or BytecodeArray */
    uint64_t signature; /* of what the lines were read from */
    int64_t first_read_ns;
    int64_t checked_ns;  /* it has stood for the same from the one time to the other */
    uint32_t first_line; /* an index in `lines` */
    uint8_t line_count;  /* 0 if no function is known */
    uint8_t kind;        /* enum v8_code_kind; V8_NO_CODE for bytecode too */
    bool is_frameless;
};

/* Zeroed, it is empty. */
struct v8_places {
    struct v8_functions functions;
    struct buffer slots;
    struct buffer lines;
};

/* Both check again what was last checked before `time_ns`. If that has gone and nothing is in its
 * place, it is returned as it was. */
struct v8_place v8_place_in_code(struct v8_places *places, struct v8_heap *heap, uint64_t pc,
                                 bool interrupted, int64_t time_ns);
/* `function` is the number of the one that may own the bytecode, or 0. */
struct v8_place v8_place_in_bytecode(struct v8_places *places, struct v8_heap *heap,
                                     uint64_t bytecode, uint32_t offset, uint32_t function,
                                     int64_t time_ns);

static inline const struct v8_line *v8_place_lines(const struct v8_places *places,
                                                   const struct v8_place *place)
{
    return (const struct v8_line *)places->lines.data + place->first_line;
}

/* The number of the function that owns the frame, or 0. */
static inline uint32_t v8_place_function(const struct v8_places *places,
                                         const struct v8_place *place)
{
    return place->line_count ? v8_place_lines(places, place)[place->line_count - 1].function : 0;
}

bool v8_places_are_crowded(const struct v8_places *places);
void v8_places_free(struct v8_places *places);
