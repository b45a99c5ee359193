/* Each thread's CPU timer, and the arithmetic that keeps the total true.
 *
 * A timer first expires at a random point of its period, so the periods that have fallen due are
 * an unbiased measure of the thread's CPU time, however short its life. The kernel looks at timers
 * only on its tick, so some are delivered late and the last few never. `expired_ns` adds up those
 * delivered; `charged_ns` is what has been put in profiles, by a sample or as [unsampled]. Whoever
 * raises it owns the difference, so nothing is counted twice.
 *
 * Every timer holds one of the user's queued signals (RLIMIT_SIGPENDING), so there is a budget. */
#pragma once

#include "collector/sample/threads.h"

static inline int64_t timer_charge(struct thread *thread, int64_t total_ns)
{
    int64_t charged_ns = atomic_load_explicit(&thread->charged_ns, memory_order_relaxed);
    while (charged_ns < total_ns)
        if (atomic_compare_exchange_weak_explicit(&thread->charged_ns, &charged_ns, total_ns,
                                                  memory_order_relaxed, memory_order_relaxed))
            return total_ns - charged_ns;
    return 0;
}

/* The period for threads that start from now on; 0 for none. Also begins a new budget. */
void timers_reset(int64_t period_ns);
void timers_set_period(int64_t period_ns);
int64_t timers_period_ns(void);

/* Works out the budget from the text of /proc/self/status. */
void timers_budget(const char *status);
/* Whether the limit has changed since then, or the budget never was worked out. */
bool timers_budget_is_stale(void);
/* How many more timers there may be; negative if there are too many. */
int timers_spare(void);

/* The caller holds the thread's lock for the rest. */

/* Counts periods from `origin_ns` on the thread's clock, and gives it a timer if it may be
 * signalled and the budget allows. The periods up to `now_ns` fall due without a signal. With no
 * period, deletes the timer. */
void timer_start(struct thread *thread, int64_t origin_ns, int64_t now_ns, bool may_signal);
void timer_remove(struct thread *thread);
/* Charges the periods that are due at a time on the thread's clock, and returns what they add. */
int64_t timer_settle(struct thread *thread, int64_t cpu_ns);
