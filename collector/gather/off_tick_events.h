/* Decides which threads get the signaller that takes their samples off the kernel's tick; see
 * capture/off_tick.h. Those do that stay busy and seldom switch, and those that keep step with the
 * tick, unless their program has a use for the sampling signal, or would notice the SIGIO that the
 * kernel sends in place of one that it cannot queue. */
#pragma once

#include "collector/gather/target.h"

/* A thread has taken a sample. */
void off_tick_events_note_sample(struct target *target, struct target_thread *thread,
                                 int64_t time_ns);
/* A thread with a timer has run, and its CPU clock has been read. */
void off_tick_events_note_clock(struct target *target, struct target_thread *thread,
                                int64_t cpu_ns);
bool off_tick_events_has(const struct target *target, const struct target_thread *thread);
/* At each routine, and when the timers' period has changed. */
void off_tick_events_tick(struct target *target);
