/* The gatherer's side of pprofd_write_profile; see channel/export_call.h. As in the embedded
 * placement, only the family's leader gets profiles. They are named on a thread of their own, one
 * at a time, and nothing here waits for the caller. */
#pragma once

#include "collector/gather/remote/remotes.h"
#include "collector/store/requests.h"

#include <pthread.h>

enum export_stage {
    EXPORT_IDLE,
    EXPORT_GATHERING,
    EXPORT_NAMING,
    EXPORT_READY, /* the caller is fetching its pieces */
};

/* For the leader's export_call of the same index. */
struct export_job {
    enum export_stage stage;
    uint32_t ticket; /* the last that was taken up */
    struct profile_request *request;
    struct buffer bytes;
};

/* Zero it and set the first three members. */
struct exports {
    struct remotes *remotes;
    struct requests *requests;
    const struct web_module *web;

    const struct remote *caller; /* with the next, whose the jobs are; never followed */
    int64_t caller_began_ns;
    struct export_job jobs[EXPORTS_MAX];

    /* The naming thread has the last three from when it is started until it stores `is_done`. */
    struct {
        bool is_running;
        _Atomic bool is_done;
        pthread_t thread;
        size_t index; /* of its job, unless that has left EXPORT_NAMING */
        struct snapshot snapshot;
        struct buffer bytes;
        int error;
    } naming;
};

/* On the gathering thread, without the requests' lock. When there is more to do, a process rings
 * the doorbell or the requests' `wake_fd` becomes readable. */
void exports_serve(struct exports *exports);
