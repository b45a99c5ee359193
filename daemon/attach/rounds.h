/* The wall profile: rounds of looks at every thread, entered in the threads' accounts. */
#pragma once

#include "daemon/attach/sampler.h"

/* Zero it and set `sampler`. */
struct rounds {
    struct sampler *sampler;
    int64_t period_ns; /* 0 while nobody is watching */
    int64_t began_ns;
    int64_t next_round_ns;
    int64_t next_settle_ns;
    int64_t slowed_gap_ns;
};

/* Returns when it must be called next, or NO_DEADLINE. */
int64_t rounds_tick(struct rounds *rounds, int hz);
/* Hands the sink all the time until now. */
void rounds_flush(struct rounds *rounds);
