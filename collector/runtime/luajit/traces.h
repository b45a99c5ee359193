/* The traces that a process's LuaJIT states have compiled, read from its memory.
 *
 * A state that runs out of room drops all its traces, and reuses their addresses. So a trace names
 * a sample only if it was there before the sample, or nothing has been dropped since. */
#pragma once

#include "collector/base/buffer.h"
#include "collector/base/proc.h"

enum { LUAJIT_STATES_MAX = 64 };

struct luajit_trace {
    uint64_t object; /* 0 if its number is not in use */
    uint64_t start;  /* of its code */
    uint32_t size;
    uint32_t spill_bytes; /* what it adds to the frame */
    uint64_t prototype;   /* this and the next are where in the program it begins */
    uint64_t bytecode;
    int64_t found_ns;
    uint32_t name; /* an offset in `names`, plus one; or 0 */
};

struct luajit_state {
    uint64_t global;
    uint64_t list;        /* where it keeps the address and length of its traces; or 0 */
    int64_t due_ns;       /* when it may be read again */
    int64_t dropped_ns;   /* no trace is known to have gone since */
    struct buffer traces; /* by number */
};

/* Zeroed, it is empty. */
struct luajit_traces {
    size_t state_count; /* past the limit, the oldest are replaced */
    struct luajit_state states[LUAJIT_STATES_MAX];
    struct buffer names;
    struct buffer scratch;
    int64_t flushed_ns; /* when traces were last seen to have gone */
};

/* The global state of a coroutine, or 0 if that is no lua_State. */
uint64_t luajit_read_global(struct process_memory memory, uint64_t coroutine);
/* Returns whether it is new. */
bool luajit_traces_add_state(struct luajit_traces *traces, uint64_t global);

/* The trace whose code is at an address now, or null. Valid until the next call. */
const struct luajit_trace *luajit_traces_find(struct luajit_traces *traces,
                                              struct process_memory memory, uint64_t address);
/* For an address that was just looked up: "NAME\nFILE\nLINE" as it was at a time, or null. */
const char *luajit_traces_name(struct luajit_traces *traces, struct process_memory memory,
                               uint64_t address, int64_t time_ns);
void luajit_traces_free(struct luajit_traces *traces);
