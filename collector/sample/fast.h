/* Rates above the kernel's tick, which no CPU timer can give.
 *
 * While a request asks for one, each thread that takes a timer sample also gets a perf event that
 * counts its time in user mode and sends the sampling signal. The timers go on, for the history,
 * for slower requests, and for the threads that have no event; see enum cpu_stream. */
#pragma once

#include "collector/sample/source.h"

#include <signal.h>

bool fast_owns_signal(const siginfo_t *info);
/* Takes a sample. False if the signal is not from one of our events. */
bool fast_on_signal(const siginfo_t *info, ucontext_t *context);

/* The rest is for the collector. */

/* Marks a CPU sample from a ring with its stream, and gives its thread an event if it wants one. */
void fast_classify(struct collection *collection, struct sample *sample,
                   const struct record *record);
/* Follows the wanted rate, or 0. Returns when it must be called next. */
int64_t fast_tick(struct collection *collection, int hz);
/* Whether any event may send a signal. Any thread may ask. */
bool fast_is_running(void);
/* Closes the events for a while: a signal of theirs would outlive exec, and kill the new program.
 */
void fast_pause(void);
void fast_reset(void);
