/* The one message by which a process joins a gatherer that is in another. It is sent after each
 * fork and exec, on a connection to the family's socket that is then closed. */
#pragma once

#include "collector/channel/channel.h"

/* Both sides are the same build, unless the library was upgraded while the gatherer ran. */
#define HELLO_VERSION (UINT64_C(1) << 48 | sizeof(struct shared_channel))

/* The descriptors that come with it, in this order. The last two stay usable after the process has
 * changed its user, and are left out if it could not open them. */
enum { HELLO_CHANNEL, HELLO_MAPS, HELLO_MEMORY, HELLO_FDS_MAX };

/* A descriptor in flight counts against its sender's user, whose own programs could then send
 * none. So only this many processes may be waiting for a gatherer that has been stopped. */
enum { JOINS_WAITING_MAX = 64 };

struct hello {
    uint64_t version;
    uint64_t secret[2];    /* the family's */
    uint64_t image;        /* a random number for this process, until it executes a program */
    uint64_t parent_image; /* that of the process which it is a copy of; 0 after exec */
    uint32_t generation;   /* its channel's, at first */
    uint32_t unused;       /* so that no padding is sent */
};
