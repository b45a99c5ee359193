/* LuaJIT's interpreter on x86-64. It is one function of assembly, whose unwind table gives the same
 * frame at every address. A program need not export any symbol of it, so it is known by its code.
 */
#pragma once

#include "collector/unwind/function_range.h"

/* The interpreter's frame, from its stack pointer. */
enum {
    LUAJIT_FRAME_STATE = 16,
    LUAJIT_FRAME_PREVIOUS = 32,
    LUAJIT_FRAME_EXTRA = 56,
    LUAJIT_FRAME_FP = 64,
    LUAJIT_FRAME_RETURN = 72,
    LUAJIT_FRAME_BYTES = 80,
    LUAJIT_TRACE_ENTRY_BYTES = 16, /* what it adds below that before it jumps to a trace */
    LUAJIT_EXIT_BYTES = 256,       /* the registers that a trace's exit saves below its own frame */
};

struct luajit_interpreter {
    struct function_range code;
    struct function_range exit; /* the part that runs in the frame of a trace that has exited */
    bool is_supported;
};

/* Whether a function of the placement is the interpreter. Few take a read to rule out. */
bool luajit_interpreter_is(struct unwinder *unwinder, const struct placement *placement,
                           struct function_range function, struct luajit_interpreter *interpreter);
/* Tries every function in the placement's unwind table. Returns its first address, or 0. */
uint64_t luajit_interpreter_find(struct unwinder *unwinder, const struct placement *placement);

/* Gives its true rules, for all but `exit`. */
int luajit_interpreter_learn(struct unwinder *unwinder, const struct placement *placement,
                             const struct luajit_interpreter *interpreter, rule_receiver *receive,
                             void *receiver);
