/* V8's values and its frames on x86-64, which are the same in every version that is read. */
#pragma once

#include "collector/base/common.h"

/* A pointer to an object has its lowest bit set. A small integer is in the upper half of a word. */
enum { V8_POINTER_TAG = 1, V8_WEAK_BIT = 2, V8_WORD = 8 };

static inline bool v8_is_pointer(uint64_t value)
{
    enum { USER_ADDRESS_BITS = 47, LOWEST_ADDRESS = 1 << 16 };
    return value % V8_WORD == V8_POINTER_TAG && value > LOWEST_ADDRESS &&
           value >> USER_ADDRESS_BITS == 0;
}

static inline bool v8_is_integer(uint64_t value)
{
    return (uint32_t)value == 0;
}

static inline int32_t v8_integer(uint64_t value)
{
    return (int32_t)(value >> 32);
}

/* Every frame has a frame pointer. These are distances below it. */
enum {
    /* Twice the frame's type, or else the context of a JavaScript function's frame. */
    V8_FRAME_MARKER = 8,
    V8_FRAME_FUNCTION = 16,
    V8_FRAME_ARGUMENT_COUNT = 24,
    V8_FRAME_BYTECODE = 32,        /* in the frames of Ignition and Sparkplug */
    V8_FRAME_BYTECODE_OFFSET = 40, /* in Ignition's */
    V8_EXIT_FRAME_SP = 16,         /* an exit frame calls C++, and keeps its stack pointer here */
    V8_ENTRY_FRAME_NEXT_EXIT = 64, /* an entry frame is called by C++; the next exit frame, or 0 */
};

enum { V8_ENTRY_MARKER = 2, V8_CONSTRUCT_ENTRY_MARKER = 4, V8_MARKER_MAX = 128 };

/* The DWARF numbers of the registers in which Ignition keeps its place. */
enum { V8_REGISTER_BYTECODE_OFFSET = 9, V8_REGISTER_BYTECODE = 12 };

static inline bool v8_is_marker(uint64_t word)
{
    return word % 2 == 0 && word != 0 && word < V8_MARKER_MAX;
}

static inline bool v8_is_entry_marker(uint64_t word)
{
    return word == V8_ENTRY_MARKER || word == V8_CONSTRUCT_ENTRY_MARKER;
}

static inline bool v8_is_function_frame(uint64_t context, uint64_t function, uint64_t arguments)
{
    enum { ARGUMENTS_MAX = 1 << 24 };
    return v8_is_pointer(context) && v8_is_pointer(function) && arguments < ARGUMENTS_MAX;
}
