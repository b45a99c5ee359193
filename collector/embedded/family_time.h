/* The CPU time of an embedded leader's family that no member reports. The leader finds the
 * descendants that never joined, shows their time under their names, and keeps the family's balance
 * (gather/family_balance.h) from the ledger. */
#pragma once

#include "collector/gather/descendants.h"

struct agent;

/* Zero it and set the first member. */
struct family_time {
    struct agent *agent;

    struct descendants descendants;
    uint32_t opening;      /* counts the times that the balance has been opened */
    uint64_t opened_ticks; /* the latest, as the start times in /proc have it */
    bool can_see_others;   /* /proc is that of our own pid namespace */
    int64_t due_ns;
    int64_t paid_ns;  /* when the cost of the counts so far will have been earned */
    int64_t carry_ns; /* what unprofiled processes have used beyond whole periods */
};

/* Follows the demand, and counts if that is due. Returns when it must be called next, or
 * NO_DEADLINE. */
int64_t family_time_tick(struct family_time *time, bool routine);
/* Once every member has answered the flush. */
void family_time_flush(struct family_time *time, int64_t time_ns);
void family_time_close(struct family_time *time);
