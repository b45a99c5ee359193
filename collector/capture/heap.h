/* The host's side of the heap profile. Its table of live blocks is kept from the first allocation
 * on, so that blocks from before the profiler started are counted too, and passes to forked
 * children with the blocks themselves. A gatherer in another process sees a mirror of it. */
#pragma once

#include "collector/capture/reports.h"

struct host_heap {
    struct live_table blocks;
    const struct registry *registry; /* once the blocks are mirrored */
    /* These wait here while the profiler is not running. */
    struct shared_weight unsampled;
    _Atomic int64_t untracked_bytes; /* allocated when `blocks` had no room */
    _Atomic bool wants_room;
    _Atomic bool reported; /* the program has called pprofd_heap_allocated */
    _Atomic bool malloc_wrapped;
    _Atomic uint32_t unfollowed; /* enum unfollowed */
    uint32_t own_epoch;          /* blocks of earlier ones were inherited */
};

EXPORT extern struct host_heap pprofd_private_heap;

/* For a block that has been chosen as a sample. `reporter` is null if the profiler is not running.
 * See reports.h for where this may be called. */
void heap_add(const struct reporter *reporter, uintptr_t address, size_t size,
              struct weight weight);
void heap_note_reported(const struct registry *registry);
void heap_note_unfollowed(const struct registry *registry, enum unfollowed what);
void heap_note_malloc_wrapped(const struct registry *registry, bool wrapped);

void heap_begin(const struct registry *registry);
void heap_end(const struct registry *registry);
/* Lets the gatherer learn the stacks of the blocks that a child is about to inherit. */
void heap_before_fork(const struct registry *registry);
void heap_after_fork(const struct registry *registry);
