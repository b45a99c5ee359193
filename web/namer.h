/* Looks after the server's symbolizer: finds names ahead of need, in slices that leave the loop
 * free for other requests, and gives memory back between profiles. It also saves the names of
 * modules that no process maps any more, so that their files can be closed. */
#pragma once

#include "collector/base/clock.h"
#include "collector/store/service.h"
#include "collector/symbol/saved_names.h"
#include "proto/names.h"
#include "web/loop.h"

/* How long after a profile is due its names may take. Parca waits 3 seconds. */
#define NAMING_NS (1800 * MILLISECOND_NS)
/* One that is late already gets this much, so that asking again does give more. */
#define LATE_NAMING_NS (200 * MILLISECOND_NS)
/* For a profile that is written to a file. */
#define UNHURRIED_NAMING_NS (60 * SECOND_NS)

/* The unmapped modules whose names are being saved. */
struct saving {
    struct unmapped_modules unmapped; /* with the frames in order */
    size_t next_module;
    size_t next_frame;
    struct names_writer writer; /* of the next module */
    int64_t spent_ns;           /* on that module */
};

struct namer {
    struct loop *loop;
    const struct profile_service *service;
    struct symbolizer *symbolizer;
    struct snapshot peeked;
    struct names names;
    struct loop_timer slice_timer;
    struct loop_timer trim_timer;
    struct loop_timer save_timer;
    struct saving saving;
    bool save_wanted;
    int64_t saving_paid_ns; /* when the time spent saving will have fallen to its share */
    bool too_slow;          /* to look ahead, until the next trim */
    bool has_named;         /* a window in time, so that most of the next one's names are known */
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
/* Saves the names of any modules that await it. */
void namer_save_soon(struct namer *namer);
