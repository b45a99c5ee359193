/* How much CPU time a joined process is believed to have used: what the kernel has given it.
 *
 * An honest process is ahead of that by up to a period for each thread, and one that has been
 * reaped has no clock to be checked against. Such time comes from a pool that all share, and that
 * fills no faster than the machine's CPUs run, so forking gains nothing. */
#pragma once

#include "collector/gather/sample.h"

struct target;

/* One process's, through all the programs that it executes. Zeroed at its birth. */
struct allowance {
    int64_t kernel_ns;     /* its clock, when that was last read */
    int64_t granted_ns[2]; /* for the slow stream and for the fast one */
};

/* Zeroed, it is empty. */
struct allowance_pool {
    int64_t left_ns;
    int64_t filled_ns;
};

void allowance_pool_fill(struct allowance_pool *pool, int cpu_count, int64_t now_ns);
/* A target's `allow_cpu`. */
int64_t allowance_grant(struct target *target, enum cpu_stream stream, int64_t claimed_ns);
