/* Where each version of CPython keeps what the tracer reads, in bytes, on a 64-bit processor.
 * tests/programs/runtimes/cpython_layouts.c checks them against a version's headers. */
#pragma once

#include <stdint.h>

/* The same in every version. A free-threaded build's objects begin with PYTHON_THREADED_HEAD more
 * bytes, which these offsets and a layout's leave out; see cpython_object. */
enum {
    PYTHON_THREADED_HEAD = 16,
    PYTHON_THREADED_LOCAL_COUNT = 12, /* from its true start */
    PYTHON_THREADED_SHARED_SHIFT = 2,
    PYTHON_OBJECT_TYPE = 8,
    PYTHON_OBJECT_LENGTH = 16, /* of a string, bytes or code */
    PYTHON_BYTES_DATA = 32,
    PYTHON_STRING_HASH = 24,
    PYTHON_STRING_STATE = 32,
    PYTHON_STRING_KIND = 7, /* these three are in the state, after a layout's `state_shift` */
    PYTHON_STRING_COMPACT = 8,
    PYTHON_STRING_ASCII = 16,
    PYTHON_INTEGER_DIGITS = 24,
    PYTHON_MODULE_DICT = 16,
    PYTHON_TYPE_BASIC_SIZE = 32,
    PYTHON_TYPE_FLAGS = 168,
    PYTHON_TYPE_INLINE_VALUES = 1 << 2,
    PYTHON_TYPE_MANAGED_DICT = 1 << 4,
    PYTHON_DICT_KEYS = 32,
    PYTHON_DICT_VALUES = 40,
    /* A dictionary's keys are no object. */
    PYTHON_KEYS_LOG_INDEX_BYTES = 9,
    PYTHON_KEYS_KIND = 10,
    PYTHON_KEYS_GENERAL = 0, /* the kind whose entries begin with a hash */
    PYTHON_KEYS_COUNT = 24,
    PYTHON_KEYS_INDICES = 32,
    PYTHON_VALUES_VALID = 3,
    PYTHON_COPIES_ENTRIES = 8,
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
    PYTHON_CODE_BYTES = 216,
};

/* From the runtime to its threads. */
struct cpython_lists {
    uint32_t first_interpreter;
    uint32_t next_interpreter;
    uint32_t first_thread; /* the word before it counts the threads that were ever made */
};

struct cpython_layout {
    uint8_t minor;
    uint8_t head; /* PYTHON_THREADED_HEAD in a free-threaded build, or else 0 */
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
        uint16_t copy; /* which of the code's `copies` it runs */
    } frame;
    struct {
        uint16_t first_line, first_traceable, instructions;
        uint16_t version; /* 0 if there is none */
        uint16_t copies;  /* of its instructions, one for each thread; 0 if there are none */
    } code;
    struct {
        uint16_t ascii_data, compact_data, state_shift;
    } string;
    /* For the names of threads. */
    uint16_t modules;     /* in an interpreter, or indirect as `lists` are */
    uint16_t cached_keys; /* in a class */
    int16_t managed_dict; /* from an object's true start */
};

static const struct cpython_layout cpython_layouts[] = {
    {
        .minor = 11,
        .lists = {.first_interpreter = 40, .next_interpreter = 0, .first_thread = 16},
        .thread = {.handle = 152, .tid = 160, .top = 56},
        .c_frame = {.frame = 8, .previous = 16},
        .frame = {.code = 32, .previous = 48, .instruction = 56, .owner = 69},
        .code = {.first_line = 72, .first_traceable = 168, .instructions = 184},
        .string = {.ascii_data = 48, .compact_data = 72, .state_shift = 2},
        .modules = 888,
        .cached_keys = 872,
        .managed_dict = -24,
    },
    {
        .minor = 12,
        .lists = {.first_interpreter = 40, .next_interpreter = 0, .first_thread = 72},
        .thread = {.handle = 136, .tid = 144, .top = 56},
        .c_frame = {.frame = 0, .previous = 8},
        .frame = {.code = 0, .previous = 8, .instruction = 56, .owner = 70},
        .code = {.first_line = 68, .first_traceable = 176, .instructions = 192, .version = 92},
        .string = {.ascii_data = 40, .compact_data = 56, .state_shift = 2},
        .modules = 944,
        .cached_keys = 880,
        .managed_dict = -24,
    },
    {
        .minor = 13,
        .lists_indirect = 1,
        .lists = {.first_interpreter = 40, .next_interpreter = 64, .first_thread = 72},
        .thread = {.handle = 152, .tid = 160, .top = 72},
        .frame = {.code = 0, .previous = 8, .instruction = 56, .owner = 70},
        .code = {.first_line = 68, .first_traceable = 184, .instructions = 200, .version = 92},
        .string = {.ascii_data = 40, .compact_data = 56, .state_shift = 2},
        .modules = 88,
        .cached_keys = 880,
        .managed_dict = -24,
    },
    {
        .minor = 14,
        .lists_indirect = 1,
        .lists = {.first_interpreter = 40, .next_interpreter = 64, .first_thread = 72},
        .thread = {.handle = 152, .tid = 160, .top = 72},
        .frame = {.code = 0, .previous = 8, .instruction = 56, .owner = 74},
        .code = {.first_line = 68, .first_traceable = 192, .instructions = 208, .version = 92},
        .string = {.ascii_data = 40, .compact_data = 56, .state_shift = 2},
        .modules = 96,
        .cached_keys = 880,
        .managed_dict = -24,
    },
    {
        .minor = 13,
        .head = PYTHON_THREADED_HEAD,
        .lists_indirect = 1,
        .lists = {.first_interpreter = 40, .next_interpreter = 64, .first_thread = 72},
        .thread = {.handle = 152, .tid = 160, .top = 72},
        .frame = {.code = 0, .previous = 8, .instruction = 56, .owner = 70},
        .code = {.first_line = 68, .first_traceable = 184, .instructions = 200, .version = 92},
        .string = {.ascii_data = 40, .compact_data = 56, .state_shift = 2},
        .modules = 88,
        .cached_keys = 880,
        .managed_dict = -8,
    },
    {
        .minor = 14,
        .head = PYTHON_THREADED_HEAD,
        .lists_indirect = 1,
        .lists = {.first_interpreter = 40, .next_interpreter = 64, .first_thread = 72},
        .thread = {.handle = 152, .tid = 160, .top = 72},
        .frame = {.code = 0, .previous = 8, .instruction = 56, .owner = 78, .copy = 72},
        .code = {.first_line = 68,
                 .first_traceable = 192,
                 .instructions = 216,
                 .version = 92,
                 .copies = 208},
        .string = {.ascii_data = 40, .compact_data = 56, .state_shift = 8},
        .modules = 96,
        .cached_keys = 880,
        .managed_dict = -8,
    },
};
