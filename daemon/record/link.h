/* What a gatherer and its pprofd-store say to each other, over a stream socket. Each request gets
 * one reply, in order. */
#pragma once

#include "collector/base/buffer.h"

enum link_request {
    LINK_ADD,      /* a chunk > nothing */
    LINK_PROFILE,  /* a struct profile_query > a chunk */
    LINK_TIMELINE, /* a struct timeline_query > a struct timeline, its points and its runs */
    LINK_END,      /* nothing > nothing, once the run has been closed */
};

enum { LINK_NOTICES_MAX = 2048 };

struct link_header {
    int32_t code;                   /* a request's kind; in a reply, 0 or a negative errno */
    uint32_t size;                  /* of the body that follows */
    struct reason why;              /* of a failure */
    char notices[LINK_NOTICES_MAX]; /* whole lines, for the user */
};

/* Sets the header's size. */
int link_send(int socket, struct link_header *header, const struct buffer *body);
/* Fills an empty buffer. Both give -EPIPE once the other end has closed, or after the socket's
 * time limit. */
int link_receive(int socket, struct link_header *header, struct buffer *body);
