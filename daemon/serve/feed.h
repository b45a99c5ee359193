/* The reading end of a service's stream of chunks (web/stream_format.h). None of it is trusted. */
#pragma once

#include "collector/base/settings.h"
#include "proto/chunk.h"

struct feed {
    int fd;              /* or -1 */
    struct buffer bytes; /* of the head, or of the next chunk */
    bool has_head;
    int64_t history_ns; /* that the service says it keeps */
};

/* Sends the request on a new connection, which it takes over even when it fails. */
int feed_open(struct feed *feed, int fd, int64_t since_unix_ns);
/* Reads some, and adds its size to `*read_size`. Returns 1 if that completed a chunk, which has a
 * state, 0 if not, and -EAGAIN if there was nothing. The caller frees the chunk whatever the
 * result. -EPIPE at the end, -ENOTSUP if the service will never send any, and otherwise -EPROTO. */
int feed_read(struct feed *feed, struct chunk *chunk, size_t *read_size, struct reason *why);
void feed_close(struct feed *feed);
