/* The requests that a gatherer sends its broker, and the replies. Each is one packet: this header,
 * some bytes, and perhaps a descriptor. */
#pragma once

#include "collector/base/common.h"

enum { MESSAGE_BYTES_MAX = 64 << 10 };

enum operation {
    OPERATION_OPEN,              /* a directory, or none; flags; a path > a descriptor */
    OPERATION_STAT,              /* the same > a struct stat */
    OPERATION_READ,              /* a descriptor; size, offset > bytes */
    OPERATION_LIST_PROCESSES,    /* a descriptor of /proc; size > entries */
    OPERATION_READ_MEMORY,       /* pid, size, address > bytes */
    OPERATION_OPEN_EVENT,        /* tid, cpu; a struct perf_event_attr > a descriptor */
    OPERATION_MAP_EVENT,         /* a descriptor; size. The mapping lasts until the next request. */
    OPERATION_OPEN_SIGNALLER,    /* tid, signal; a struct perf_event_attr > its number */
    OPERATION_REFRESH_SIGNALLER, /* that number, a count */
    OPERATION_CLOSE_SIGNALLER,   /* that number */
    OPERATION_SIGNAL,            /* pid, tid, signal, value */
    OPERATION_STEP,              /* its number > a struct reason, on failure */
    OPERATION_NONE,
};

struct message {
    struct {
        int64_t code; /* a request's operation; a reply's result, or negative errno */
        int64_t arguments[4];
    } header;
    void *bytes;
    size_t size; /* for message_receive, the room at first */
    int fd;      /* or -1 */
};

int message_send(int socket, const struct message *message);
/* -EPIPE once the other end has closed. The descriptor is close-on-exec, and the caller's. */
int message_receive(int socket, struct message *message);
