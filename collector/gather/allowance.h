/* How much of the CPU time that another process reports is believed: what the kernel has given it.
 *
 * An honest process is ahead of its clock by up to a period for each thread, and one that has been
 * reaped has no clock. Such time is borrowed from a pool that the family shares. The pool starts
 * with a fixed margin, and gets only time that the kernel has counted and nobody has been granted:
 * as a borrower's clock catches up, when a process ends behind its clock, and as reaped children's
 * time appears in their parents' totals. So the margin does not grow with time, or with forks. */
#pragma once

#include "collector/gather/sample.h"

/* The slow stream and the fast one cover the same time, so each is counted by itself. */
enum { ALLOWANCE_SLOW, ALLOWANCE_FAST, ALLOWANCE_STREAMS };

/* One process's, through all the programs that it executes. Zeroed at its birth. */
struct allowance {
    int64_t kernel_ns;   /* its clock, when that was last read */
    int64_t children_ns; /* and its total for the children that it has reaped */
    int64_t granted_ns[ALLOWANCE_STREAMS];
    int64_t borrowed_ns[ALLOWANCE_STREAMS];
    bool is_reaped;
};

struct allowance_pool {
    /* Calls allowance_note_children for every process, and only then allowance_note_reaped. */
    void (*recount)(void *context);
    void *context;
    int64_t recount_ns; /* when the next may be */

    int64_t margin_ns;
    int64_t left_ns[ALLOWANCE_STREAMS];
    /* What is beyond the margin is kept only for a moment: that which came since `trimmed_ns`. */
    int64_t recent_ns[ALLOWANCE_STREAMS];
    int64_t trimmed_ns;

    int64_t grown_ns; /* how much the parents' totals have grown in this recount */
    /* The part of that growth which was read from the children's own clocks, and so is not new. It
     * expires, since a child that is reaped outside the family appears in no total. */
    int64_t expected_ns;
    int64_t overdue_ns;
    int64_t expired_ns; /* when the one last became the other */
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

void allowance_pool_open(struct allowance_pool *pool, int cpu_count, void (*recount)(void *context),
                         void *context);
/* Call it about once a second. It recounts if any process has been reaped lately. */
void allowance_pool_maintain(struct allowance_pool *pool);
/* Whether half of the margin is in use, as when children are reaped outside the family. Processes
 * should then wait at their end for their clocks to be read. It may recount. */
bool allowance_pool_is_low(struct allowance_pool *pool);

/* Returns the part of the claim that is believed. It may recount. */
int64_t allowance_grant(struct allowance *allowance, struct allowance_pool *pool,
                        const struct cpu_claim *claim);
/* `children_ns` is the kernel's total for the children that the process has reaped. */
void allowance_note_children(struct allowance *allowance, struct allowance_pool *pool,
                             int64_t children_ns);
/* It does nothing the second time. */
void allowance_note_reaped(struct allowance *allowance, struct allowance_pool *pool);
/* Call it once, when the process has been reaped and will claim no more. */
void allowance_close(struct allowance *allowance, struct allowance_pool *pool);
