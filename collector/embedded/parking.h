/* Some system calls need the profiler's threads gone for a moment, and their descriptor table
 * would go with them. So the descriptors are sent to a socket that the host's thread holds
 * for the length of its call, and are received again under the same numbers. Connections carry on.
 */
#pragma once

#include "collector/base/common.h"

#include <sys/socket.h>
#include <sys/un.h>

enum { PARKED_FDS_MAX = 2000 };

struct agent;

struct parking_socket {
    int fd;
    struct sockaddr_un address;
    socklen_t address_size;
};

enum { PARKING_UNUSED, PARKING_WANTED, PARKING_IN_USE };

struct parking {
    struct agent *agent;
    struct parking_socket holder; /* in the host's table */
    struct parking_socket sender; /* in the collector's, for one call of the host's */
    _Atomic int state;
    int count;
    int numbers[PARKED_FDS_MAX];
};

/* On the collector, first: makes the one socket that will be able to send to the host's. */
void parking_prepare(struct parking *parking);

/* On the host's thread. */
int parking_open(struct parking *parking);
/* Returns whether the collector has parked. If not, it no longer will. */
bool parking_settle(struct parking *parking);
void parking_close(struct parking *parking);
/* Forgets both sockets without closing them, as in a forked child. */
void parking_forget(struct parking *parking);

/* On the collector: ends the web thread and sends off the descriptors. False if it must stay. */
bool parking_park(struct parking *parking);
bool parking_is_in_use(const struct parking *parking);
/* On a new collector: fetches them, and starts the web thread again. */
int parking_unpark(struct parking *parking);
