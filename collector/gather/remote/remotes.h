/* All the processes that a gatherer in a pprofd process follows. */
#pragma once

#include "collector/gather/descendants.h"
#include "collector/gather/perf/sampler.h"
#include "collector/gather/remote/children.h"
#include "collector/gather/remote/joins.h"
#include "collector/gather/remote/reaped.h"
#include "collector/gather/remote/remote.h"
#include "collector/unwind/file_rules.h"

enum { REMOTES_MAX = BY_WORD_SIZE(8192, 128), REMOTE_CHAINS = 1024 };

/* Zero it and set the first member, then call remotes_open. */
struct remotes {
    struct gatherer *gatherer;

    int epoll_fd; /* becomes readable when remotes_tick has something to do */
    int ring_fd;  /* the doorbell's, or -1 */
    int cpu_count;
    pid_t first_pid;
    /* The process that would hold the port if it were embedded: the first, and after that the
     * oldest that is left, with one that has joined before any other. Null when all have ended. */
    struct remote *leader;
    int64_t leader_since_ns; /* 0 for the first */
    uint32_t main_module;    /* of the first process's latest program */
    bool follows_children;
    bool takes_joins;
    bool user_only; /* system time is left out of the CPU profile */
    uint32_t count;
    uint32_t live_count;
    struct remote *chains[REMOTE_CHAINS]; /* by pid; not those that have been reaped */

    int64_t routine_ns;
    int64_t turned_away_ns;
    bool reaped_may_differ;
    int64_t reaped_ns;     /* the kernel's total, when it was last read */
    int64_t waits_paid_ns; /* as in struct remote, for all of them together */
    struct allowance_pool pool;
    struct children children;
    struct descendants descendants;
    struct joins joins;
    struct sampler sampler;
    struct file_rules file_rules;
};

int remotes_open(struct remotes *remotes);
void remotes_close(struct remotes *remotes);

/* Call one of these two, once. See session.h. `library` is libpprofd.so, open for reading. */
int remotes_attach(struct remotes *remotes, pid_t id, bool children, struct reason *why);
int remotes_supervise(struct remotes *remotes, pid_t pid, int listener,
                      const struct family_key *key, int library, struct reason *why);

/* Takes in the processes that have joined, called, started or ended, and ticks the gatherer.
 * Returns when it must be called next. */
int64_t remotes_tick(struct remotes *remotes);
/* gatherer_flush, and what concerns no one process. */
void remotes_flush(struct remotes *remotes, const struct flush *flush);
/* Call it after remotes_tick. */
static inline bool remotes_have_ended(const struct remotes *remotes)
{
    return remotes->live_count == 0;
}

/* Null if there is none, or it has been reaped. */
struct remote *remotes_find(const struct remotes *remotes, pid_t pid);
/* Adds a process that is not there yet, in REMOTE_WAITING unless it has a channel, which this takes
 * over. The time that an `elder` has used so far is owed to no profile. Null if there is no room.
 */
struct remote *remotes_add(struct remotes *remotes, pid_t pid, struct shared_channel *shared,
                           bool elder);
/* Keeps the first process's program as `main_module`. It does nothing for any other. */
void remotes_notice_main_module(struct remotes *remotes, const struct remote *remote);

/* For remotes_tick. Each takes the target out of the gatherer's list, so none may be called while
 * the gatherer is at work. The first takes over `shared`, and on failure frees the remote. */
bool remotes_replace_image(struct remotes *remotes, struct remote *remote,
                           struct shared_channel *shared);
void remotes_retire(struct remotes *remotes, struct remote *remote);
/* Notices which have been reaped, and frees those that are of no more use. */
void remotes_clear_up(struct remotes *remotes, bool everything);
