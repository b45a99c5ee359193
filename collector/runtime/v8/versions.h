/* Telling which V8 a process has. */
#pragma once

#include "collector/base/proc.h"
#include "collector/channel/tracing.h"

/* Each is an int that V8 exports. */
enum v8_symbol {
    V8_MAJOR,
    V8_MINOR,
    V8_TAGGED_SIZE,
    V8_FUNCTION_SHARED,
    V8_SHARED_FLAGS,
    V8_SYMBOLS
};

#define V8_MAJOR_NAME "_ZN2v88internal7Version6major_E"
#define V8_MINOR_NAME "_ZN2v88internal7Version6minor_E"
#define V8_TAGGED_SIZE_NAME "v8dbg_TaggedSize"
#define V8_FUNCTION_SHARED_NAME "v8dbg_class_JSFunction__shared__SharedFunctionInfo"
#define V8_SHARED_FLAGS_NAME "v8dbg_class_SharedFunctionInfo__flags__int"

/* The offsets that V8 does not export in every version. */
struct v8_version {
    uint8_t major;
    uint8_t minor;
    /* From the start of an object in the code space to its instructions. */
    uint8_t instructions;
    /* In a Code object. Without `code_start`, that is the object in the code space. With it, that
     * object is an InstructionStream, whose first field is its Code. */
    uint8_t code_deoptimization;
    uint8_t code_positions;
    uint8_t code_start;
    uint8_t code_flags;
    uint8_t code_size;
    uint8_t bytecode_positions; /* in a BytecodeArray */
    /* Indices in a DeoptimizationData. */
    uint8_t deoptimization_literals;
    uint8_t deoptimization_function;
    uint8_t deoptimization_inlining;
};

/* Its struct runtime_load. */
struct __attribute__((may_alias)) v8_load {
    int32_t major;
    int32_t minor;
    uint8_t function_shared; /* the offset of a JSFunction's SharedFunctionInfo */
    uint8_t shared_flags;    /* and that of its flags; see struct v8_shared_fields */
};

/* Fills in `load` as far as it can. Returns null if this V8 cannot be read. */
const struct v8_version *v8_identify(struct process_memory memory,
                                     const uint64_t symbols[V8_SYMBOLS], struct v8_load *load);
