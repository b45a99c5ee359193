/* Sends one thread of this process the profiler's signal, once. It goes by a timer, since the
 * kernel drops a timer's signal on exec, where any other would stay pending and kill the new
 * program. All of it is safe in a signal handler. */
#pragma once

#include "collector/capture/registry.h"
#include "collector/channel/signal_value.h"

/* Returns the timer, or a negative errno. */
int thread_signal_send(struct thread *thread, pid_t tid, enum signal_purpose purpose,
                       enum urgency urgency);
/* Deletes the timer, if there is one, and sets it to NO_TIMER. */
void thread_signal_end(int *timer);
/* The same, for a timer that may not have fired: the thread then owes no answer. */
void thread_signal_withdraw(struct thread *thread, int *timer);
