/* A process outside the gatherer, from when it is found until it has been reaped. Each program that
 * it executes either joins, and hands over a channel (joined.c), or is left to perf events
 * (unjoined.c). */
#pragma once

#include "collector/gather/allowance.h"
#include "collector/gather/remote/errand_event.h"
#include "collector/gather/remote/tracer_proxy.h"
#include "collector/gather/target.h"

struct remotes;

enum remote_mode {
    REMOTE_WAITING, /* it may be about to join */
    REMOTE_JOINED,
    REMOTE_SAMPLED, /* by perf events, whenever samples are wanted */
    REMOTE_REFUSED, /* the kernel would give it none */
};

enum remote_life {
    REMOTE_LIVE,
    REMOTE_ENDING, /* it has ended, and its last samples are yet to be read */
    REMOTE_ZOMBIE, /* this and the next are among the gatherer's ended targets */
    REMOTE_REAPED,
};

/* What lasts for one program. */
struct remote_image {
    enum remote_mode mode;
    int64_t began_ns;
    int64_t began_cpu_ns;
    struct rule_cache *rules;
    uint64_t entry; /* the address at which the program began, or 0 */

    struct shared_channel *shared; /* while it has joined */
    uint64_t number;               /* this and the next are as in struct hello */
    uint64_t parent_number;
    pid_t parent_pid;   /* if it has inherited from that one */
    uid_t user;         /* when it joined */
    bool is_gone;       /* the process has executed another program since */
    int64_t leaving_ns; /* when it last said that it was about to */
    struct tracer_proxies proxies;
    struct errand_event errand_event;

    uint32_t event_group; /* see perf/events.h; 0 for none */
    bool needs_scan;      /* perf's records have not told all that it has mapped */
    struct reason refusal;
};

struct remote {
    struct target target;
    struct remotes *remotes;
    struct remote *next; /* in its hash chain */
    int pidfd;           /* -1 if it had been reaped by the time that it was found */
    enum remote_life life;
    bool is_due_to_retire;
    int64_t found_ns;
    int64_t ended_ns;
    struct allowance allowance;
    int64_t clock_read_ns; /* when its CPU clock was last read for its balance, or 0 */
    int64_t waits_paid_ns; /* when the time spent waiting for its tracers will have been earned */
    struct remote_image image;
};

static inline struct remote *remote_of(struct target *target)
{
    return (struct remote *)target;
}

#define FOR_EACH_REMOTE(each, list)                                                                \
    for (struct remote *each = remote_of(TAILQ_FIRST(list)), *next_;                               \
         each && (next_ = remote_of(TAILQ_NEXT(&each->target, link)), true); each = next_)

extern const struct target_operations joined_operations, unjoined_operations;

/* Enters the target among the gatherer's, for a new program. It takes over `shared`, which may be
 * null, even on failure. */
int remote_begin_image(struct remote *remote, struct shared_channel *shared);
/* Hands the sink what is left of that program, and takes the target out. */
void remote_end_image(struct remote *remote);
/* Frees what remote_end_image keeps: its channel, its runtimes' names and its heap's sites. */
void remote_free_image(struct remote *remote);
/* The process is a copy of `parent`, with the same code as that had in `generation`. */
void remote_inherit(struct remote *remote, struct remote *parent, uint32_t generation);

/* Finds a live thread to read it by, and the root that its paths start from. */
void remote_locate(struct remote *remote);
bool remote_is_reaped(const struct remote *remote);
/* Negative once it has been reaped. */
int64_t remote_cpu_ns(const struct remote *remote);

/* For both tables of operations. */
int64_t remote_thread_cpu_ns(struct target *target, pid_t tid);
bool remote_read_times(struct target *target, struct cpu_times *times);
enum { REMOTE_WALL_ROUND_NS = MILLISECOND_NS };

/* Answers a joined process's calls, if it has made any. */
void joined_answer(struct remote *remote);
/* Reads all that an unjoined process has mapped. */
int unjoined_scan(struct remote *remote);
/* Shows the time that its samples have missed: any at all under MARKER_LOST, and otherwise what is
 * beyond chance, after a drain. */
void unjoined_check_balance(struct remote *remote, enum marker marker);
/* Learns where its program and its main stack began, if it can. */
void unjoined_read_start(struct remote *remote);
/* Opens the memory of the program that it is running now. */
void unjoined_open_memory(struct remote *remote);
void unjoined_explain_word_size(struct target *target, enum profile_kind kind);
