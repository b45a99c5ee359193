/* Holds the samples against the kernel's count of the target's CPU time, and shows what they
 * missed: threads that were too short, or had no event, and records for which there was no room. */
#pragma once

#include "daemon/attach/target.h"

struct cpu_times {
    int64_t exact_ns;
    /* The kernel divides user from system time by sampling too, at its tick. Short threads can
     * dodge the tick, so these two give only a proportion. */
    int64_t ticked_ns;
    int64_t user_ticked_ns;
};

struct ledger {
    struct target *target;
    bool user_only;
    int64_t period_ns;
    int64_t opened_ns;
    struct cpu_times opening;
    int64_t sampled_ns; /* since then; for the sampler to add to */
    int64_t checked_ns;
};

void ledger_open(struct ledger *ledger, struct target *target, int64_t period_ns, bool user_only);
/* Call it when every sample has been added. `lost` says that some were dropped since the last. */
void ledger_check(struct ledger *ledger, bool lost);
