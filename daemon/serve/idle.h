/* A service says nothing while it is idle, so its waits and its memory are repeated for it here. */
#pragma once

#include "proto/chunk.h"

/* Zeroed, it has seen no news. */
struct idle {
    /* The wall and resident entries of the last few seconds, a second each, and the last state. */
    struct chunk recent;
    int64_t received_ns;     /* when that news came, on the monotonic clock */
    int64_t until_ms;        /* of the news and its repetitions, as Unix time */
    int64_t repeated_second; /* the end of those seconds that were repeated */
};

/* Cuts from decoded news what has been repeated already, and remembers its last seconds. */
void idle_take_news(struct idle *idle, struct chunk *news, int64_t now_ns);
/* Fills an empty chunk with the whole seconds until a time on the monotonic clock, and returns
 * whether there are any. The caller frees it whatever the result. */
bool idle_repeat(struct idle *idle, int64_t until_ns, struct chunk *chunk);
void idle_free(struct idle *idle);
