/* Where each version of CPython keeps what the tracer reads, in bytes, on a 64-bit processor with
 * the GIL. tests/programs/runtimes/cpython_layouts.c checks them against a version's headers. */
#pragma once

#include <stdint.h>

/* The same in every version. */
enum {
    PYTHON_OBJECT_TYPE = 8,
    PYTHON_OBJECT_LENGTH = 16, /* of a string, bytes or code */
    PYTHON_BYTES_DATA = 32,
    PYTHON_STRING_HASH = 24,
    PYTHON_STRING_STATE = 32,
    PYTHON_STRING_KIND_SHIFT = 2, /* three bits: the bytes in a character */
    PYTHON_STRING_COMPACT = 0x20,
    PYTHON_STRING_ASCII = 0x40,
    PYTHON_THREAD_NEXT = 8,
    PYTHON_THREAD_INTERPRETER = 16,
    PYTHON_CODE_FLAGS = 48,
    PYTHON_CODE_IS_FUNCTION = 1,
    PYTHON_CODE_FILE = 112,
    PYTHON_CODE_NAME = 120,
    PYTHON_CODE_QUALIFIED_NAME = 128,
    PYTHON_CODE_LINES = 136,
    PYTHON_OWNED_BY_GENERATOR = 1,
    PYTHON_OWNED_BY_C = 3, /* and above: the frame with which C enters the interpreter */
    PYTHON_DEBUG_FREE_THREADED = 16,
    PYTHON_THREAD_BYTES_MAX = 512, /* the whole of a thread's state, before 3.13 */
    /* How much of each structure holds all that is read. */
    PYTHON_THREAD_BYTES = 168,
    PYTHON_FRAME_BYTES = 80,
    PYTHON_CODE_BYTES = 208,
};

/* From the runtime to its threads. */
struct cpython_lists {
    uint32_t first_interpreter;
    uint32_t next_interpreter;
    uint32_t first_thread; /* the word before it counts the threads that were ever made */
};

struct cpython_layout {
    uint8_t minor;
    /* From 3.13 these change between releases, and the runtime begins with a table that holds
     * them. Then `lists` says where in that table they are. */
    uint8_t lists_indirect;
    struct cpython_lists lists;
    struct {
        uint16_t handle, tid;
        uint16_t top; /* the innermost C frame if there are any, else the innermost frame */
    } thread;
    struct {
        uint16_t frame, previous; /* `previous` is 0 if the version has none */
    } c_frame;
    struct {
        uint16_t code, previous, instruction, owner;
    } frame;
    struct {
        uint16_t first_line, first_traceable, instructions;
        uint16_t version; /* 0 if there is none */
    } code;
    struct {
        uint16_t ascii_data, compact_data;
    } string;
};

static const struct cpython_layout cpython_layouts[] = {
    {
        .minor = 11,
        .lists = {.first_interpreter = 40, .next_interpreter = 0, .first_thread = 16},
        .thread = {.handle = 152, .tid = 160, .top = 56},
        .c_frame = {.frame = 8, .previous = 16},
        .frame = {.code = 32, .previous = 48, .instruction = 56, .owner = 69},
        .code = {.first_line = 72, .first_traceable = 168, .instructions = 184},
        .string = {.ascii_data = 48, .compact_data = 72},
    },
    {
        .minor = 12,
        .lists = {.first_interpreter = 40, .next_interpreter = 0, .first_thread = 72},
        .thread = {.handle = 136, .tid = 144, .top = 56},
        .c_frame = {.frame = 0, .previous = 8},
        .frame = {.code = 0, .previous = 8, .instruction = 56, .owner = 70},
        .code = {.first_line = 68, .first_traceable = 176, .instructions = 192, .version = 92},
        .string = {.ascii_data = 40, .compact_data = 56},
    },
    {
        .minor = 13,
        .lists_indirect = 1,
        .lists = {.first_interpreter = 40, .next_interpreter = 64, .first_thread = 72},
        .thread = {.handle = 152, .tid = 160, .top = 72},
        .frame = {.code = 0, .previous = 8, .instruction = 56, .owner = 70},
        .code = {.first_line = 68, .first_traceable = 184, .instructions = 200, .version = 92},
        .string = {.ascii_data = 40, .compact_data = 56},
    },
    {
        .minor = 14,
        .lists_indirect = 1,
        .lists = {.first_interpreter = 40, .next_interpreter = 64, .first_thread = 72},
        .thread = {.handle = 152, .tid = 160, .top = 72},
        .frame = {.code = 0, .previous = 8, .instruction = 56, .owner = 74},
        .code = {.first_line = 68, .first_traceable = 192, .instructions = 208, .version = 92},
        .string = {.ascii_data = 40, .compact_data = 56},
    },
};
