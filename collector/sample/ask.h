/* Sends one thread the profiler's signal, once. It goes by a timer, since the kernel drops a
 * timer's signal on exec, where any other would stay pending and kill the new program. */
#pragma once

#include "collector/sample/handler.h"
#include "collector/sample/threads.h"

enum urgency {
    /* At the next clock tick that finds it running, which interrupts no system call. */
    WHEN_RUNNING,
    /* Now. A sleeping thread wakes, and its system call may fail with EINTR. */
    AT_ONCE,
};

/* Returns the timer, or a negative errno. Safe in a signal handler, as are the next two. */
int ask_begin(struct thread *thread, pid_t tid, enum signal_purpose purpose, enum urgency urgency);
/* Deletes the timer, if there is one, and sets it to NO_TIMER. */
void ask_end(int *timer);
/* The same, for a timer that may not have fired: the thread then owes no answer. */
void ask_withdraw(struct thread *thread, int *timer);
/* Whether the user's quota of signals has room for the collector to ask for one more stack. */
bool ask_has_room(int spare_timers);
void ask_after_fork(void);
