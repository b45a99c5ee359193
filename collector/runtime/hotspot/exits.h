/* HotSpot knows its frames only at safepoints. Anywhere else, as in a prologue or a stub, this
 * reads the code onward to where the frame is known, and keeps account of the registers. Unlike the
 * unwinder's reader, it knows the ways in which HotSpot's code leaves without returning. */
#pragma once

#include "collector/base/public.h"
#include "collector/runtime/hotspot/blobs.h"
#include "collector/unwind/code_state.h"

/* By their DWARF numbers on x86-64. */
enum { RDX = 1, RBX = 3, R13 = 13 };

/* The more that one can be relied on, the later it is. */
enum exit_kind {
    EXIT_NONE,
    EXIT_COMPUTED_JUMP,
    EXIT_JUMP,        /* out of the blob */
    EXIT_RETURN,      /* or a safepoint, from which the frame's size leads to the same */
    EXIT_ENTRY,       /* the interpreter is about to make the frame of the method in rbx */
    EXIT_INTERPRETED, /* it has a frame already, and goes on to use it */
};

/* What holds at the exit, in terms of the registers where the reading began. */
struct frame_exit {
    enum exit_kind kind;
    struct code_value top; /* of the stack, where a return address would be */
    struct code_value sp;  /* once that is popped */
    struct code_value fp;
    struct code_value target; /* of a jump through a register */
    struct code_value rdx;
    struct code_value rbx;
    struct code_value r13;
};

enum {
    EXIT_PATHS_MAX = 64,
    EXIT_STARTS_MAX = 1024,
    EXIT_INSTRUCTIONS_MAX = 1 << 14, /* for one reading */
};

/* Working memory. */
struct exit_search {
    uint64_t instructions; /* that all readings have taken; the caller may reset it */
    size_t first;
    size_t count;
    struct exit_path {
        uint64_t address;
        struct code_state state;
    } paths[EXIT_PATHS_MAX];
    uint32_t starts[EXIT_STARTS_MAX]; /* of the paths so far, hashed; 0 in a free slot */
};

/* `trace` serves to read the code. */
struct frame_exit exits_find(struct jvm *jvm, struct pprofd_trace *trace,
                             const struct blob_header *blob, uint64_t pc);
/* The exit of a frame that is whole, and has its blob's size. */
struct frame_exit exits_by_frame_size(uint32_t frame_bytes);
bool exits_follows_call(struct pprofd_trace *trace, uint64_t pc);
