/* Shares a thread's CPU time between its timer, which fires only on the kernel's tick, and its perf
 * event, which fires anywhere in user mode.
 *
 * The timer still says how much time there is. A tick that finds the thread coming back from the
 * kernel takes its sample as ever. Any other leaves its time to the event, unless that is more than
 * a period behind. So only user time moves, and only to user time.
 *
 * Over many periods, the event and the ticks should find as much user time as each other. If they
 * differ by more than chance, the ticks are in step with the thread, and the event is believed. */
#pragma once

#include "collector/base/common.h"

#include <stdatomic.h>

struct thread;

/* Only the thread's own handler relies on these, so they order nothing. */
struct off_tick {
    _Atomic int64_t period_ns;    /* the event's; 0 if none has fired lately */
    _Atomic int64_t skew_ns;      /* recent user time by the event, less that by the ticks */
    _Atomic uint32_t quiet_ticks; /* since the event last fired */
};

/* Each charges the thread's slot, and returns the weight of the sample to take, which may be 0.
 * `place` is as in signal_context.h. */
int64_t off_tick_weigh_tick(struct thread *thread, int64_t elapsed_ns, uint64_t place);
int64_t off_tick_weigh_event(struct thread *thread, int64_t period_ns, uint64_t place);
