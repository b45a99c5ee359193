/* Keeps a target's thread table true. Threads come from its channel's slots, if it has one, and
 * from /proc, which also shows those that no wrapper saw start. */
#pragma once

#include "collector/gather/target.h"

/* Catches up with the channel's slots. It costs next to nothing while they are unchanged. */
void census_match_slots(struct target *target);
/* The same, and then with /proc. Sets the target's `alive`. */
void census_take(struct target *target);
/* Finds or adds a thread that is known to be the target's. Null if there is no room. */
struct target_thread *census_enter(struct target *target, pid_t tid);

/* False for a foreign thread that really blocks the signal, and might read it from a signalfd. */
bool census_may_signal(struct target *target, const struct target_thread *thread);
/* Brings a thread's name up to date from /proc. */
void census_read_name(struct target *target, struct target_thread *thread);
