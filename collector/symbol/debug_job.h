/* What all the steps of one look-up in DWARF share: its deadline, and what has gone wrong. A step
 * that fails returns nothing, and leaves the cause here. */
#pragma once

#include "collector/symbol/deadline.h"
#include "collector/symbol/shortfall.h"

#include <errno.h>

enum { STEPS_BETWEEN_CLOCKS = 1024 };

struct debug_job {
    int64_t deadline_ns;
    int error;            /* -ETIME, -ENOMEM or -EMFILE: what was gathered must be thrown away */
    enum shortfall fault; /* the file's: what was gathered is all that there is to be had */
    unsigned steps;
};

/* True for 0. */
static inline bool debug_job_check(struct debug_job *job, int result)
{
    if (result == -ETIME || result == -ENOMEM)
        job->error = result;
    else if (result == -ENOTSUP || result == -E2BIG)
        shortfall_add(&job->fault, SHORTFALL_UNSUPPORTED);
    else if (result < 0)
        shortfall_add(&job->fault, SHORTFALL_MALFORMED);
    return result == 0;
}

/* Returns `condition`. The file is malformed unless it holds. */
static inline bool debug_job_expect(struct debug_job *job, bool condition)
{
    return debug_job_check(job, condition ? 0 : -EBADMSG);
}

/* Call in every loop that a file could make long. */
static inline bool debug_job_continues(struct debug_job *job)
{
    if (++job->steps % STEPS_BETWEEN_CLOCKS == 0 && deadline_has_passed(job->deadline_ns))
        job->error = -ETIME;
    return job->error == 0;
}
