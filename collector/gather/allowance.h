/* How much of the CPU time that another process reports is believed: what the kernel has given it.
 *
 * An honest process is ahead of that by up to a period for each thread, and one that has been
 * reaped has no clock to be checked against. Such time comes from a pool that all share, and that
 * fills no faster than the machine's CPUs run, however many processes draw on it. */
#pragma once

#include "collector/gather/sample.h"

/* The slow stream and the fast one cover the same time, so each is counted by itself. */
enum { ALLOWANCE_SLOW, ALLOWANCE_FAST, ALLOWANCE_STREAMS };

/* One process's, through all the programs that it executes. Zeroed at its birth. */
struct allowance {
    int64_t kernel_ns; /* its clock, when that was last read */
    int64_t granted_ns[ALLOWANCE_STREAMS];
};

/* Zeroed, it is empty. */
struct allowance_pool {
    int64_t left_ns[ALLOWANCE_STREAMS];
    int64_t filled_ns;
};

struct cpu_claim {
    enum cpu_stream stream;
    int64_t claimed_ns;
    int64_t period_ns; /* the longest at which the process may be sampling */
    uint32_t threads;
    int64_t unread_ns_max; /* that it can have used since its clock was read; 0 if not known */
    /* The process's CPU clock, or -1 if it has none. Called only if the last reading falls short.
     */
    int64_t (*read_clock)(const void *process);
    const void *process;
};

/* Keeps a second's worth of what is left, and adds the time since the last call. */
void allowance_pool_fill(struct allowance_pool *pool, int cpu_count, int64_t now_ns);
/* Returns the part of the claim that is believed. */
int64_t allowance_grant(struct allowance *allowance, struct allowance_pool *pool,
                        const struct cpu_claim *claim);
