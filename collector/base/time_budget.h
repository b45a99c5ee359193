/* A limit on how long a piece of work goes on. Time spent waiting for a CPU is not the work's
 * doing, but a thread's CPU clock costs a system call. So the first half is measured on the
 * monotonic clock, and only the second in CPU time. */
#pragma once

#include "collector/base/clock.h"
#include "collector/base/common.h"

struct time_budget {
    int64_t began_ns;
    int64_t length_ns;
    int64_t halfway_cpu_ns; /* 0 during the first half */
    bool is_spent;
};

static inline struct time_budget time_budget_begin(int64_t length_ns)
{
    return (struct time_budget){.began_ns = monotonic_ns(), .length_ns = length_ns};
}

/* Ask before each step. Once it is false, it stays so. */
static inline bool time_budget_allows(struct time_budget *budget)
{
    if (budget->is_spent || monotonic_ns() - budget->began_ns < budget->length_ns / 2)
        return !budget->is_spent;
    const int64_t cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    if (budget->halfway_cpu_ns == 0)
        budget->halfway_cpu_ns = cpu_ns;
    budget->is_spent = cpu_ns - budget->halfway_cpu_ns > budget->length_ns / 2;
    return !budget->is_spent;
}
