/* Where things are in one build's objects: from the v8dbg_* symbols that it exports for debuggers,
 * and for the rest from its version's table. */
#pragma once

#include "collector/runtime/runtime.h"
#include "collector/runtime/v8/versions.h"

struct v8_layout {
    struct v8_load load;
    struct v8_version version;
    /* The types of objects. */
    uint16_t shared_type;
    uint16_t script_type;
    uint16_t scope_type;
    uint16_t code_type;
    uint16_t instructions_type; /* 0 where instructions are in the Code itself */
    /* The types of frames. */
    uint16_t wasm_frame;
    uint16_t js_to_wasm_frame;
    uint16_t regexp_frame;  /* 0 where those have no marker */
    uint16_t baseline_kind; /* of Code; the later kinds are optimized */
    uint16_t bytecode_start;
    uint16_t scope_first_variable; /* an index */
};

/* Completes a layout that has its first two members. False if the module lacks a symbol. */
bool v8_layout_read(const struct address_space *space, const struct placement *placement,
                    struct v8_layout *layout);
