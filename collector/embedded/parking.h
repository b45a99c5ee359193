/* Some system calls need the profiler's threads gone for a moment, and their descriptor table
 * would go with them. So the descriptors wait in flight, on a socket that the host's thread holds
 * for the length of its call, and come back under the same numbers. Connections carry on. */
#pragma once

#include "collector/base/common.h"

/* On the collector, first: makes the one socket that will be able to send to the host's. */
void parking_prepare(void);

/* On the host's thread. */
int parking_open(void);
void parking_close(void);
/* In a forked child, where the socket is the parent's business. */
void parking_forget(void);

/* On the collector: ends the web thread and sends off the descriptors. False if it must stay. */
bool parking_leave(void);
bool parking_is_in_use(void);
/* On a new collector: fetches them, and starts the web thread again. */
int parking_return(void);
