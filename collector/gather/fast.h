/* Rates above the kernel's tick, which no CPU timer can give.
 *
 * While a request asks for one, each thread that takes a timer sample also gets a perf event that
 * counts its time in user mode and sends the sampling signal. The timers go on, for the history,
 * for slower requests, and for the threads that have no event; see enum cpu_stream. */
#pragma once

#include "collector/base/buffer.h"
#include "collector/channel/record.h"
#include "collector/gather/sample.h"

struct target;
struct target_thread;

/* One target's. Zeroed, it is off. */
struct fast {
    int64_t period_ns;
    int64_t paused_until_ns;
    bool refused;
    int open_count;
    struct buffer events; /* also those that were lately closed */
};

/* Gives a CPU sample from a ring its stream and its one value, and gives its thread, which may be
 * null, an event if it wants one. */
void fast_classify(struct target *target, const struct target_thread *thread,
                   const struct record *record, struct sample *sample);
/* Follows the wanted rate. Returns when it must be called next. */
int64_t fast_tick(struct target *target);
/* Closes the events for a while, since a signal of theirs would outlive exec and kill the new
 * program. */
void fast_pause(struct target *target);
void fast_free(struct target *target);
/* The descriptors have gone with the gatherer's thread. */
void fast_after_fork(struct target *target);
