/* The table through which libpprofd.so hands the agent the allocations and waits that it has chosen
 * to sample. These run inside malloc and with the host's locks held: they allocate nothing, wait
 * for nothing, and keep errno. */
#pragma once

#include "collector/base/kind.h"
#include "collector/base/live_table.h"

struct thread;

/* The calling thread, and where its stack is to begin. */
struct reporter {
    struct thread *slot; /* may be null */
    bool confined;
    const void *return_address;
};

/* A total that any thread adds to, and the collector takes. */
struct shared_weight {
    _Atomic int64_t count;
    _Atomic int64_t amount;
};

static inline void shared_weight_add(struct shared_weight *total, struct weight weight)
{
    total->count += weight.count;
    total->amount += weight.amount;
}

static inline struct weight shared_weight_take(struct shared_weight *total)
{
    return (struct weight){atomic_exchange(&total->count, 0), atomic_exchange(&total->amount, 0)};
}

/* What the library knows of the heap. It is kept from the first allocation on, so that blocks
 * from before the profiler started are counted too. */
struct host_heap {
    struct live_table blocks;
    struct shared_weight unsampled;  /* allocated while the profiler was not running */
    _Atomic int64_t untracked_bytes; /* allocated when `blocks` had no room */
    _Atomic bool wants_room;
    _Atomic bool reported;       /* the program has called pprofd_heap_allocated */
    _Atomic bool malloc_wrapped; /* as found at the last start */
};

struct reports_module {
    /* After each start. Returns the mean bytes between samples. */
    int64_t (*connect)(struct host_heap *heap);
    bool (*may_call_kernel)(const struct reporter *reporter);
    /* `ticket` is that of a pending block, or 0. */
    void (*allocation)(const struct reporter *reporter, size_t size, struct weight weight,
                       live_ticket ticket);
    /* With no reporter, it is counted as [lost]. */
    void (*wait)(const struct reporter *reporter, enum profile_kind kind, struct weight weight);
};

#define REPORTS_MODULE_SYMBOL "pprofd_reports_module"

/* The wrapping libraries each define one of these, by which the agent knows that they are there. */
#define HEAP_WRAPPERS_SYMBOL "pprofd_private_heap_wrappers"
#define LOCK_WRAPPERS_SYMBOL "pprofd_private_lock_wrappers"
