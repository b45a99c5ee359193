/* What the heap and lock sources share: taking a stack from ordinary code on any host thread. */
#pragma once

#include "collector/embedded/reports_module.h"
#include "collector/sample/collection.h"

/* Functions in libpprofd-heap.so and libpprofd-locks.so, or null where one is not loaded. */
extern const void *heap_wrappers, *lock_wrappers;

struct report {
    enum profile_kind kind;
    int64_t values[2];
    uint64_t key;
};

/* Queues a record with the caller's stack. False if there was no room. */
bool reports_capture(const struct reporter *reporter, const struct report *report);
/* On the collector: gives the sink a weight that has a marker for a stack, unless it is nothing. */
void reports_add_marker(struct collection *collection, enum profile_kind kind, enum marker marker,
                        struct weight weight);
void reports_after_fork(void);

/* The sources' parts of struct reports_module. */
int64_t heap_connect(struct host_heap *host);
void heap_report(const struct reporter *reporter, size_t size, struct weight weight,
                 live_ticket ticket);
void locks_report(const struct reporter *reporter, enum profile_kind kind, struct weight weight);

/* Lets the collector place the blocks that a child is about to inherit. */
void heap_before_fork(void);
