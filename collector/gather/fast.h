/* Rates above the kernel's tick, which no CPU timer can give.
 *
 * While a request asks for one, each thread that takes a sample also gets a signaller at that rate.
 * The timers go on, for the history, for slower requests, and for the threads that have no such
 * event; see enum cpu_stream. */
#pragma once

#include "collector/gather/target.h"

/* Gives a CPU sample from a ring its stream and its one value, and gives its thread, which may be
 * null, an event if it wants one. */
void fast_classify(struct target *target, const struct target_thread *thread,
                   const struct record *record, struct sample *sample);
/* Follows the wanted rate. Returns when it must be called next. */
int64_t fast_tick(struct target *target);
