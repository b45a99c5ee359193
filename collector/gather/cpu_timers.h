/* The CPU samples of a target with a channel. It keeps the threads' timers at the wanted rate and
 * within their budget, and charges the time of threads that do not take their signal. These are
 * such a target's `tick` and `flush`. */
#pragma once

#include "collector/gather/target.h"

int64_t cpu_timers_tick(struct target *target, bool routine);
void cpu_timers_flush(struct target *target, const struct flush *flush);

/* How many more timers there may be; negative if there are too many. */
int cpu_timers_spare(const struct target *target);
/* Whether that follows from the limit on pending signals as it is now. */
bool cpu_timers_budget_is_current(const struct target *target);
