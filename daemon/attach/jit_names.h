/* Names the target's generated code from the perf map that its runtime writes. */
#pragma once

#include "collector/runtime/perf_map.h"
#include "collector/store/snapshot.h"
#include "daemon/attach/target.h"

/* Zeroed, it knows nothing. */
struct jit_names {
    struct perf_map file;
    struct code_map map;
};

/* Reads what is new. Call it often: a process that ends may take its /tmp with it. */
void jit_names_follow(struct jit_names *names, struct target *target);
/* An address that has had several names gets none. */
void jit_names_apply(const struct jit_names *names, struct snapshot *snapshot);
