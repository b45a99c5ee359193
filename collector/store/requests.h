/* The open requests, as views of the store. This is the profile_service, for whatever gathers the
 * samples: it feeds them in, and flushes its sources when a request is due.
 *
 * The service's functions take `lock` themselves. The others are called with it held. */
#pragma once

#include "collector/base/lock.h"
#include "collector/gather/gatherer.h"
#include "collector/store/followers.h"
#include "collector/store/notes.h"
#include "collector/store/recorder.h"
#include "collector/store/service.h"
#include "collector/store/store.h"

enum { TITLES_MAX = 64 };

enum request_state { REQUEST_FREE, REQUEST_OPEN, REQUEST_FLUSHING, REQUEST_DONE };

struct profile_request {
    enum request_state state;
    struct profile_query query;
    int64_t start_ns; /* its window, on the monotonic clock */
    int64_t end_ns;
    int64_t due_ns;
    uint32_t round;
    bool fast; /* see enum cpu_stream */
    bool has_fast_samples;
    struct {
        double system_ns;
        double total_ns;
        bool stacks_refused;
    } kernel; /* the sum of each struct kernel_share in its window */
    struct tally tally;
    struct buffer notes; /* strings, end to end */
};

/* Zero it and set the first four members, then call requests_open. */
struct requests {
    struct lock *lock;
    struct gatherer *gatherer; /* which has the settings and the modules */
    /* Adds the figures of other processes' gatherers. May be null. */
    void (*add_counters)(void *context, struct counters *counters);
    void *counters_context;

    const struct settings *settings;
    struct modules *modules;
    struct profile_service service;
    uint32_t main_module;
    int rate_hz_max; /* of CPU_STREAM_ALL, if it has a limit */
    int wake_fd;     /* an eventfd that becomes readable when a request begins or ends */
    uint32_t round;
    struct store store;
    struct recorder recorder;
    struct follower followers[JOURNALS_MAX];
    int64_t comments_due_ns; /* of the next flush that asks for the followers' comments */
    int64_t routine_due_ns;  /* the same, unless a follower or an ending has brought that forward */
    bool is_flushing_comments;
    uint64_t titles[TITLES_MAX];             /* the hashes of those that samples may have, or 0 */
    struct tally totals[PROFILE_KIND_COUNT]; /* of the kinds that accumulate from the start */
    struct tally peak;                       /* the heap's live values, when most was live */
    struct profile_request open[OPEN_REQUESTS_MAX];
};

int requests_open(struct requests *requests);
/* A forked child has none of the descriptors. */
void requests_close(struct requests *requests, bool forked);

/* For a gatherer whose findings all go here. */
struct sink requests_sink(struct requests *requests, bool wants_peaks);
/* Marks the heap and lock profiles as on, once the gatherer has seen a process that gives them. */
void requests_update_kinds(struct requests *requests);
void requests_add(struct requests *requests, const struct sample *sample);
/* For a process whose id may not tell it from others. `owner` does, for recorder_end_process; it is
 * no process's id. */
void requests_add_from(struct requests *requests, const struct sample *sample, uint32_t owner);

/* Keeps the history's seconds, and wakes its followers. Call it after each turn of the gatherer,
 * with the resident memory of the processes that are not its targets. */
void requests_tick(struct requests *requests, int64_t others_resident_bytes);

struct demand requests_demand(const struct requests *requests);
/* When requests_begin_flush will next have something to do, or NO_DEADLINE. */
int64_t requests_next_due_ns(const struct requests *requests);
/* If any requests, or the comments for followers, are due, says what must be flushed for them. One
 * flush at a time. */
bool requests_begin_flush(struct requests *requests, int64_t now_ns, struct flush *flush);
void requests_end_flush(struct requests *requests);
/* Closes the files that no process maps, or has the server name their frames first. Call it after
 * each batch of samples, and when a process has gone. */
void requests_release_files(struct requests *requests);
/* Makes every open request due now, with a comment that says why. So is a flush for followers. */
void requests_cut_short(struct requests *requests, const char *reason);
/* The same for one. */
void request_cut_short(struct profile_request *request, const char *reason, int64_t now_ns);
