/* Collects each source's news until it makes an interval, and then gives every receiver a profile
 * of each kind that has samples. */
#pragma once

#include "daemon/push/receiver.h"
#include "proto/chunk.h"

/* Zero it, and set the first four members. */
struct sources {
    struct receiver *receivers;
    size_t receiver_count;
    struct pairs *resource; /* its service's name is replaced by each source's own, if it has one */
    int64_t interval_ns;
    size_t held_bytes;
    LIST_HEAD(, source) all;
};

/* `bytes` are those that follow the order. */
void sources_obey(struct sources *sources, const struct push_order *order, const void *bytes);
/* Pushes what has waited too long for further news. Returns when to call it again. */
int64_t sources_advance(struct sources *sources);
/* Pushes all that they hold. */
void sources_end(struct sources *sources);
