/* Looks after the server's symbolizer: finds names ahead of need, in slices that leave the loop
 * free for other requests, and gives memory back between profiles. */
#pragma once

#include "collector/base/clock.h"
#include "collector/embedded/service.h"
#include "proto/names.h"
#include "web/loop.h"

/* How long after a profile is due its names may take. Parca waits 3 seconds. */
#define NAMING_NS (1800 * MILLISECOND_NS)

struct namer {
    struct loop *loop;
    const struct profile_service *service;
    struct symbolizer *symbolizer;
    struct snapshot peeked;
    struct names names;
    struct loop_timer slice_timer;
    struct loop_timer trim_timer;
    unsigned users;
    int64_t untrimmed_since_ns; /* or 0 */
};

int namer_open(struct namer *namer, struct loop *loop, const struct profile_service *service);
void namer_close(struct namer *namer);

/* A request holds the namer for as long as it may need names. */
void namer_hold(struct namer *namer);
void namer_release(struct namer *namer);
/* Starts on the names of what an open request has so far. Returns whether they were all found
 * at little cost, which suggests that there is no hurry to look again. */
bool namer_look_ahead(struct namer *namer, struct profile_request *request);
