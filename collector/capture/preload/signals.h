/* The profiler's real-time signal, and the illusion that the host still has it to itself. */
#pragma once

#include "collector/capture/preload/state.h"

/* The signal; 0 before the first start. It is remembered after a stop, for masks' sake. */
extern _Atomic int sampling_signal;
/* Whether the signal is ours now, so that no thread may really block it. */
extern _Atomic bool signal_held;

/* Installs the handler on a signal, or with 0 on a free one, and returns its number. */
int signals_take(int wanted, struct reason *why);
void signals_give_back(void);
/* See struct agent_host. Once it is true, the signal is the host's alone. */
bool signals_displaced(void);
/* sigaction for our signal, by the C library's other name for it, which sanitizers do not replace.
 * ThreadSanitizer would put a handler of its own in front of ours, which holds signals back and
 * allocates. */
int signals_change_directly(int number, const struct sigaction *action, struct sigaction *old);
/* rt_sigaction for our signal, with the kernel's structures. */
int signals_change_raw(const void *action, void *old);
/* Tells the gatherer whether the host has an action of its own for the signal. */
void signals_publish_action(void);
/* Whether the host believes that it ignores the signal. */
bool signals_host_ignores(void);
/* Whether the host has a handler of its own for the signal. */
bool signals_host_handles(void);
/* From now on, the signal waits while the host is in a handler on an alternate stack. */
void signals_spare_alternate_stacks(void);
/* Whether that is so. */
bool signals_wait_for_handlers(void);
/* Whether the calling thread is sure to have no seccomp filter that our calls could break. */
bool signals_may_call_kernel(void);

/* masks.c: the calling thread's mask. */

/* Unblocks the signal, remembering whether the host had it blocked. */
void masks_adopt(void);
/* Really blocks it, whatever the host sets later; or undoes that. */
void masks_bar_signal(bool signal_barred);
/* Removes from a set the signals whose state must not change behind the host's back. */
void masks_leave_alone(sigset_t *set);
/* Whether the host believes the signal blocked, given the real mask. */
bool masks_host_blocks(const sigset_t *real);
/* Makes the real mask what the host believes, for a new program to inherit; masks_adopt undoes it.
 * Writes no memory, so that a child of vfork can call it. */
bool masks_make_real(void);

/* signal_stacks.c: takes our alternate stack off the calling thread. */
void signal_stacks_give_back(void);

/* sigwait.c: throws away our signals that are pending on the calling thread. Linux drops a timer's
 * at exec, but a perf event's would reach the new program, and kill it. */
void sigwait_discard_ours(void);

/* overflow.c: whether any perf event may have sent the process our signal. */
bool overflow_has_had_event(void);
/* Waits, within a bound, until the gatherer has closed those events. */
void overflow_pause_events(void);
/* See struct agent_host. */
void overflow_guard(void);
void overflow_unguard(void);
/* Where the first is true, the second takes the place of sigaction, so that the guard is never
 * away. `action` is as the kernel would have stored it. */
bool overflow_stands_in(int number, sighandler_t handler);
int overflow_set_default(const struct sigaction *action, struct sigaction *old);
/* After the host has read or set a signal's disposition. `old` may be null. */
void overflow_after_change(int number, struct sigaction *old);
