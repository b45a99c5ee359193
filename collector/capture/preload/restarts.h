/* Where TICK_INTERRUPTS_WAITS, the kernel sends a CPU timer's signal from the tick itself, and not
 * as the thread returns to its own code. A wait that was beginning or ending then fails with EINTR,
 * unless SA_RESTART covers it. The architecture's restarts.c wraps such waits, and repeats them. */
#pragma once

#include <signal.h>

/* For the handler of a CPU timer's signal, on a thread that may make system calls. */
void restarts_note_tick(const ucontext_t *context);
