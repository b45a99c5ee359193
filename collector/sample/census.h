/* The collector's care of the thread registry: it finds the threads that no wrapper saw start,
 * clears up after those that have gone, and keeps names current. */
#pragma once

#include "collector/sample/collection.h"
#include "collector/sample/threads.h"

/* Returns how many of the host's threads are alive, or a negative errno. */
int census_take(struct collection *collection);
/* False for a foreign thread that really blocks the signal, and might read it from a signalfd. */
bool census_may_signal(struct collection *collection, const struct thread *thread);
/* Brings a thread's name up to date from /proc. */
void census_read_name(struct collection *collection, struct thread *thread);
/* For when the profiler stops: deletes every timer. Threads keep their slots. */
void census_stop_timers(void);
