/* What the gatherer knows of a runtime whose code no file describes. Each runtime has a folder, and
 * one of these tables; runtimes.h drives them all. */
#pragma once

#include "collector/channel/channel.h"
#include "collector/runtime/built_ins.h"
#include "collector/runtime/symbol_search.h"
#include "collector/unwind/unwinder.h"

enum { RUNTIME_THREAD_NAME_MAX = 64 };

/* The process that a runtime is looked for in. */
struct runtime_process {
    struct unwinder *unwinder;
    struct address_space *space; /* the unwinder's */
    struct channel *channel;     /* null if it has none */
    pid_t pid;
    pid_t inner_pid; /* as it knows itself */
    /* Of the stack that is being stepped over. The time may be up to a tick early. */
    int64_t sample_ns;
    bool is_asleep; /* so its frames are still there; if it wakes, the stack is thrown away */
};

/* One runtime's view of one process. */
struct runtime_view {
    const struct runtime_process *process;
    struct symbol_search *search; /* the runtime's own, for all processes */
    void *state;                  /* zeroed at first */
    enum built_in number;
};

/* `state_size` is the only member that must be set. Every process has that state, so what is large
 * waits until the runtime has been found. */
struct runtime {
    size_t state_size;
    /* Each time that the gatherer comes by. Returns whether it should come back soon. Without one,
     * `refresh` is called. */
    bool (*tick)(struct runtime_view view);
    /* Catches up with the process, before a profile is made or when it is about to go. */
    void (*refresh)(struct runtime_view view);
    /* A sample has met code that is in no file, and is not claimed. If this finds more to claim, it
     * sets the address space's `claims_are_stale`. */
    void (*seek_code)(struct runtime_view view);
    /* A sample of that time has met such code, and no runtime has found any to claim. */
    void (*meet_code)(struct runtime_view view, int64_t time_ns);
    /* The name of such code at a time, or null. Valid until the next call. */
    const char *(*name_code)(struct runtime_view view, uint64_t address, int64_t time_ns);
    /* Likewise, for a sample that had no name when it was taken. */
    const char *(*name_code_late)(struct runtime_view view, uint64_t address);
    bool (*has_code_names)(struct runtime_view view);
    /* Its tracer, or null while there is nothing to trace. The gatherer calls `trace` only for a
     * sleeping thread; a running one's is the host part's. It is asked for once for each stack. */
    const struct pprofd_tracer *(*tracer)(struct runtime_view view);
    /* Whether the first of these native frames, which the others called, is that of an
     * interpreter's loop; see entries.h. */
    bool (*is_loop)(struct runtime_view view, const frame_t *native, size_t count);
    /* Whether a thread with this native frame must have frames of the runtime too. Without one,
     * `is_loop` tells. */
    bool (*implies_frames)(struct runtime_view view, frame_t native);
    /* Unwind rules for its code in a module; see struct unwinder's `learn_from_runtime`. */
    int (*learn)(struct runtime_view view, const struct placement *placement, uint64_t address,
                 rule_receiver *receive, void *receiver);
    /* Its own name for a thread, or null; valid until the next call. `tid` is as the process knows
     * it. */
    const char *(*name_thread)(struct runtime_view view, pid_t tid);
    /* Completes a walk through its code; see struct unwinder's `amend`. */
    int (*amend)(struct runtime_view view, const struct raw_stack *stack, struct walk *walk,
                 int end);
    /* Whether that needs struct raw_stack's `chain`, which makes a perf event's samples dearer. */
    bool (*wants_chain)(struct runtime_view view);
    /* Comments on what cannot be shown. */
    void (*explain)(struct runtime_view view, void (*take)(void *context, const char *comment),
                    void *context);
    /* The process is a copy of the one that `parent` is about. Without one, `refresh` is called,
     * since a child may end before its first sample is read. */
    void (*inherit)(struct runtime_view view, struct runtime_view parent);
    /* Its address space is about to be forgotten, though the process may be profiled again. */
    void (*pause)(struct runtime_view view);
    void (*free)(struct runtime_view view);
};
