/* The runtimes that pprofd knows. Each has a folder, with a struct runtime for the gatherer
 * (runtime.h) and, if it must see a thread at the moment of its sample, a struct host_part. */
#pragma once

#include "collector/channel/tracing.h"

enum built_in {
    BUILT_IN_GENERATED,
    BUILT_IN_CPYTHON,
    BUILT_IN_GO,
    BUILT_IN_HOTSPOT,
    BUILT_IN_LUAJIT,
    BUILT_IN_PERL,
    BUILT_IN_PHP,
    BUILT_IN_V8,
    BUILT_IN_RUBY,
    BUILT_IN_COUNT,
};

/* PROVEN_BUILT_INS has a bit for each whose tests have been run on this architecture. The others
 * are switched off; see unproven.h. */
#include ARCH_HEADER(runtime, proven.h)
#define IS_PROVEN(number) (PROVEN_BUILT_INS >> (number)&1)

_Static_assert((int)BUILT_IN_COUNT <= (int)BUILT_INS_MAX, "records have room for so many");

/* The calling thread, as it was at a sample. */
struct sampled_thread {
    uint64_t sp;
    /* Reads memory that may not be there, and returns how many bytes were. */
    size_t (*fetch)(void *context, uint64_t address, void *bytes, size_t size);
    void *context;
};

/* What a runtime has in the library, on the host's threads. */
struct host_part {
    /* At start-up, so that the first sample has its frames: whether the program was linked with a
     * copy that can be read. If it was linked with any, this fills in `symbols` as runtime_find
     * would. The gatherer finds any other copy. May be null. */
    bool (*find_linked)(uint64_t symbols[RUNTIME_SYMBOLS_MAX], struct runtime_load *load);
    /* As a pprofd_tracer's, with the load that was last published. May be null. */
    enum pprofd_trace_result (*trace)(const struct runtime_load *load, struct note_slot *notes,
                                      struct pprofd_trace *trace);
    /* For a runtime that switches stacks, when the gatherer is to finish a walk: lists what is in
     * use of the thread's stacks, and whatever else its rules read, to be copied. Returns how many
     * ranges. May be null. */
    size_t (*list_stacks)(const struct runtime_load *load, const struct sampled_thread *thread,
                          struct pprofd_range stacks[RUNTIME_STACKS_MAX]);
};

/* Null for one that has none. */
extern const struct host_part *const host_parts[BUILT_IN_COUNT];
