/* Taking the calling thread's stack and queueing it for the collector. All of it is safe in a
 * signal handler: it takes no lock, allocates nothing, keeps errno, and makes no system call while
 * the stack is within known bounds and no runtime's tracer asks for other memory. */
#pragma once

#include "collector/runtime/tracers.h"
#include "collector/sample/threads.h"
#include "collector/unwind/unwinder.h"

/* In a ring, a record is followed by its addresses; if `traced`, by a struct traces and, unless
 * that has no frames, a stack pointer for each address; and after a miss, by a struct unfinished
 * and the bytes of its copies. */
struct record {
    uint8_t kind; /* enum profile_kind */
    uint8_t end;  /* as in struct raw_stack */
    uint8_t leaf; /* a marker to put at the leaf end, or MARKER_NONE */
    bool traced;
    uint16_t count;
    uint32_t generation;
    pid_t tid;
    uint32_t labels;
    uint64_t caller; /* as in struct raw_stack */
    int64_t time_ns;
    int64_t values[2];
    uint64_t key;
    uint64_t name[THREAD_NAME_MAX / sizeof(uint64_t)];
};

struct unfinished {
    struct cursor cursor;
    struct stack_copy copies[STACK_COPIES_MAX]; /* without their `bytes` */
};

enum { FETCH_BYTES = 4096 };

struct live_range {
    uint64_t start;
    uint64_t limit;
};

/* The calling thread's stacks, as the walker sees them. */
struct live_stack {
    struct stack_view view;
    const struct thread *thread;
    /* Safe to read directly: the stack that it is on and, in a handler on an alternate stack, the
     * one that was interrupted. */
    struct live_range ranges[STACK_COPIES_MAX];
};

/* Each thread's working memory, since a handler may have little stack. */
struct capture_space {
    struct live_stack stack;
    struct walk walk;
    struct record record;
    struct rule_memo memo;
    uint64_t addresses[STACK_FRAMES_MAX];
    uint64_t fetched[FETCH_BYTES / sizeof(uint64_t)];
    /* These pages are touched only in a process that has a tracer. */
    uint64_t stack_pointers[STACK_FRAMES_MAX];
    struct trace_space tracing;
};

/* Claims the thread's capture space, for the thread itself, and returns a record to fill in with
 * values. Null if a capture was interrupted to get here. */
struct record *capture_begin(struct thread *thread, enum profile_kind kind);
/* Walks from `thread->space->walk.cursor.registers`, which were those of an interrupted
 * instruction, and queues the record. `alternate` is the thread's signal stack, or null. False if
 * there was no room. */
bool capture_stack(struct thread *thread, const stack_t *alternate);
/* The same from ordinary code, such as a wrapper. The stack begins in the function that
 * `return_address` is in. */
bool capture_caller(struct thread *thread, const void *return_address);
/* Instead of a stack, queues the thread's start function under a marker. */
bool capture_marker(struct thread *thread, enum marker leaf);
