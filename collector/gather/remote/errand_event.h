/* Errands are run by the next thread to take a sample, and a thread that no wrapper saw start takes
 * none until an errand has given it a timer. If the others all sleep, a perf event sends that
 * thread the signal once. It fires only in user mode, so it interrupts no system call. */
#pragma once

#include "collector/gather/target.h"

/* Zeroed, there is none. */
struct errand_event {
    bool is_open;
    int fd;
    bool is_refused; /* a busy thread needed one at the last routine, and could not have it */
};

/* At each routine: closes the last event, and opens another if a thread is waiting for a timer. */
void errand_event_renew(struct errand_event *event, struct target *target);
void errand_event_close(struct errand_event *event, struct target *target);
