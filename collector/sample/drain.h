/* Empties the rings: each record becomes a sample. */
#pragma once

#include "collector/sample/collection.h"
#include "collector/sample/threads.h"

struct drained {
    size_t records;
    size_t bytes;
};

struct drained drain_rings(struct collection *collection);

/* Puts CPU time that has no stack in the profile, under a thread's start function. `thread` is
 * null for time that belongs to no known thread. */
void drain_unseen_time(struct collection *collection, const struct thread *thread, enum marker leaf,
                       int64_t weight_ns);
