/* Where Ruby keeps what the tracer reads, in bytes, on x86-64. tests/test_ruby.py holds these
 * against what each version says of itself. */
#pragma once

#include "collector/base/common.h"

/* The same in every version. */
enum {
    RUBY_VM_RACTORS = 8, /* a circular list, as is each ractor's of its threads */
    RUBY_VM_MAIN_THREAD = 40,
    RUBY_THREAD_VM = 32,

    RUBY_CONTEXT_STACK = 0, /* rb_execution_context_t, of which each fiber has one */
    RUBY_CONTEXT_STACK_WORDS = 8,
    RUBY_CONTEXT_FRAME = 16,
    RUBY_CONTEXT_TAG = 24,
    RUBY_CONTEXT_THREAD = 48,
    RUBY_CONTEXT_BYTES = 200,     /* of those that are read */
    RUBY_MACHINE_STACK_SIZE = 16, /* from the layout's `machine_stack` */

    RUBY_TAG_VALUE = 8,
    RUBY_TAG_RESUME = 24, /* this and the next are in a buffer of __builtin_setjmp */
    RUBY_TAG_SP = 32,     /* or in the word after it, in a build for shadow stacks */
    RUBY_TAG_PREVIOUS = 56,
    /* Where the C library's _setjmp is used instead, as in Debian 13. glibc scrambles the first
     * two, and the word at RUBY_TAG_RESUME, with a key that lies above a thread's handle. */
    RUBY_LONG_TAG_SP = 64,
    RUBY_LONG_TAG_RESUME = 72,
    RUBY_LONG_TAG_PREVIOUS = 216,
    GLIBC_POINTER_KEY = 48,
    GLIBC_POINTER_ROTATION = 17,

    RUBY_FRAME_PC = 0,
    RUBY_FRAME_ISEQ = 16,
    RUBY_FRAME_ENVIRONMENT = 32,

    RUBY_ISEQ_BODY = 16,
    RUBY_BODY_TYPE = 0,
    RUBY_BODY_WORDS = 4,
    RUBY_BODY_INSTRUCTIONS = 8,
    RUBY_BODY_PATH = 64,
    RUBY_BODY_LABEL = 80,
    RUBY_BODY_LOCATION_END = 112,
    RUBY_BODY_BYTES_MAX = 184,
    RUBY_LINES_COUNT = 16, /* from the layout's `lines` */
    RUBY_LINES_INDEX = 24,
    RUBY_LINE_BYTES = 12,

    RUBY_SPECIALS_METHOD = 8, /* vm_svar, which takes a method entry's place once $~ is set */
    RUBY_METHOD_DEFINITION = 16,
    RUBY_METHOD_OWNER = 32,
    RUBY_METHOD_BYTES = 40,
    RUBY_DEFINITION_ISEQ = 8,
    RUBY_DEFINITION_NAME = 32,
    RUBY_DEFINITION_SERIAL = 40,
    RUBY_DEFINITION_BYTES = 48,

    RUBY_OBJECT_CLASS = 8,
    RUBY_OBJECT_BYTES = 40, /* at the least */
    RUBY_STRING_LENGTH = 16,
    RUBY_STRING_POINTER = 24,
    RUBY_ARRAY_LENGTH = 16, /* or its elements, if they are embedded */
    RUBY_ARRAY_POINTER = 32,

    RUBY_SYMBOLS_NAMES = 16,
    RUBY_SYMBOLS_PER_ARRAY = 512,

    /* Ruby 3.1 has a class's variables in a hash table. */
    RUBY_CLASS_EXTENSION = 24,
    RUBY_EXTENSION_VARIABLES = 8,
    RUBY_TABLE_BOUND = 40,
    RUBY_TABLE_ENTRIES = 48,
    /* Ruby 3.2 has them in an array, which a shape describes. */
    RUBY_CLASS_VARIABLES = 32,
    RUBY_SHAPE_NAME = 8,
    RUBY_SHAPE_COUNT = 16,
    RUBY_SHAPE_PARENT = 28,
    RUBY_SHAPE_BYTES = 32,
};

/* In an object's first word. */
enum {
    RUBY_TYPE_MASK = 0x1f,
    RUBY_TYPE_CLASS = 0x02,
    RUBY_TYPE_MODULE = 0x03,
    RUBY_TYPE_STRING = 0x05,
    RUBY_TYPE_ARRAY = 0x07,
    RUBY_TYPE_INTERNAL = 0x1a,
    RUBY_INTERNAL_MASK = 0xf01f,
    RUBY_INTERNAL_SPECIALS = 0x201a,
    RUBY_INTERNAL_METHOD = 0x601a,
    RUBY_INTERNAL_ISEQ = 0x701a,
    RUBY_STRING_IS_SEPARATE = 1 << 13,
    RUBY_STRING_LENGTH_SHIFT = 14,
    RUBY_STRING_LENGTH_MASK = 31,
    RUBY_ARRAY_IS_EMBEDDED = 1 << 13,
    RUBY_ARRAY_LENGTH_SHIFT = 15,
};

/* In the word that a frame's environment points to. */
enum {
    RUBY_ENVIRONMENT_IS_OUTERMOST = 0x02,
    RUBY_ENTERED_FROM_C = 0x20,
    RUBY_KIND_MASK = 0x7fff0001,
    RUBY_KIND_METHOD = 0x11110001,
    RUBY_KIND_BLOCK = 0x22220001,
    RUBY_KIND_CLASS = 0x33330001,
    RUBY_KIND_TOP = 0x44440001,
    RUBY_KIND_C_METHOD = 0x55550001,
    RUBY_KIND_C_BLOCK = 0x66660001,
    RUBY_KIND_EVAL = 0x77770001,
    RUBY_KIND_RESCUE = 0x78880001,
    RUBY_KIND_DUMMY = 0x79990001,
};

enum ruby_code_type {
    RUBY_CODE_TOP,
    RUBY_CODE_METHOD,
    RUBY_CODE_BLOCK,
    RUBY_CODE_CLASS,
    RUBY_CODE_RESCUE,
    RUBY_CODE_ENSURE,
    RUBY_CODE_EVAL,
    RUBY_CODE_MAIN,
};

enum { RUBY_DEFINED_MASK = 15, RUBY_DEFINED_IN_RUBY = 0 };

enum ruby_class_style { RUBY_NAME_IN_TABLE, RUBY_NAME_IN_SHAPE, RUBY_NAME_IN_CLASS };

struct ruby_layout {
    uint8_t major;
    uint8_t minor;
    uint8_t nil;
    uint8_t thread_context;
    uint8_t machine_stack;
    uint8_t frame_bytes;
    struct {
        uint8_t lines;
        uint8_t parent;
        uint8_t local; /* the method, class body or file that it is in */
    } body;
    uint8_t embedded_string; /* where that is RUBY_STRING_LENGTH, the length is in the flags */
    uint8_t array_length_mask;
    struct {
        uint8_t bits;
        uint8_t flags;
        uint16_t marks;
    } page;
    struct {
        uint8_t style;
        uint8_t singleton_bit;
        uint8_t name; /* this and the next are for RUBY_NAME_IN_CLASS */
        uint8_t attached;
    } classes;
    bool jit_needs_steps; /* its code keeps no frame pointer, and is hard to follow */
};

// clang-format off
static const struct ruby_layout ruby_layouts[] = {
    {3, 1, .nil = 8, .thread_context = 40, .machine_stack = 144, .frame_bytes = 64,
     .body = {120, 168, 176}, .embedded_string = 16, .array_length_mask = 3,
     .page = {14, 12, 120}, .classes = {RUBY_NAME_IN_TABLE, 12, 0, 0}},
    {3, 2, .nil = 4, .thread_context = 48, .machine_stack = 152, .frame_bytes = 64,
     .body = {112, 160, 168}, .embedded_string = 24, .array_length_mask = 127,
     .page = {16, 8, 272}, .classes = {RUBY_NAME_IN_SHAPE, 12, 0, 0},
     .jit_needs_steps = true},
    {3, 3, .nil = 4, .thread_context = 48, .machine_stack = 152, .frame_bytes = 56,
     .body = {112, 160, 168}, .embedded_string = 24, .array_length_mask = 127,
     .page = {16, 12, 272}, .classes = {RUBY_NAME_IN_CLASS, 12, 152, 128},
     .jit_needs_steps = true},
    {3, 4, .nil = 4, .thread_context = 48, .machine_stack = 144, .frame_bytes = 56,
     .body = {112, 160, 168}, .embedded_string = 24, .array_length_mask = 127,
     .page = {16, 12, 280}, .classes = {RUBY_NAME_IN_CLASS, 13, 152, 128},
     .jit_needs_steps = true},
    {4, 0, .nil = 4, .thread_context = 48, .machine_stack = 176, .frame_bytes = 56,
     .body = {112, 168, 176}, .embedded_string = 24, .array_length_mask = 127,
     .page = {16, 12, 280}, .classes = {RUBY_NAME_IN_CLASS, 13, 152, 136}},
};
// clang-format on
