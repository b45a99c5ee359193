/* What the kernel's own ticks say of a process: how much of its time was the kernel's, and whether
 * it runs in step with them. */
#pragma once

#include "collector/gather/cpu_balance.h"

/* Zeroed, nothing has been read. */
struct tick_counts {
    int64_t read_ns;
    struct cpu_times times; /* at that time */
    /* Since `is_in_step` was last judged. */
    int64_t exact_ns;
    int64_t ticked_ns;
    bool is_in_step; /* far more ticks found it running than its CPU time explains, or far fewer */
};

/* Tells the sink of the system time since the last reading, if enough has happened or a flush is
 * under way. `times` are the process's just now. */
void tick_counts_check(struct target *target, const struct cpu_times *times);
