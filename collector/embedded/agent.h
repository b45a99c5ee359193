/* The profiler inside one process, with all its parts.
 *
 * `lock` guards whatever is not atomic: the collector holds it whenever it is not waiting, and the
 * web thread while it is in the service. A host's thread takes it only to fork, to stop or before
 * chroot, and never waits long. The atomics here and in the parts are sequentially consistent:
 * none is used often, and `calls` relies on one order for two variables. */
#pragma once

#include "collector/capture/agent_module.h"
#include "collector/channel/family_key.h"
#include "collector/embedded/exports.h"
#include "collector/embedded/family_time.h"
#include "collector/embedded/leader.h"
#include "collector/embedded/member.h"
#include "collector/embedded/parking.h"
#include "collector/embedded/peers.h"
#include "collector/embedded/reader.h"
#include "collector/embedded/server.h"
#include "collector/gather/local.h"
#include "collector/store/requests.h"
#include "collector/store/sites.h"

enum role {
    ROLE_UNCONNECTED, /* it will join the leader or, if there is none, become it */
    ROLE_MEMBER,
    ROLE_LEADER,
    ROLE_STOPPED, /* the family's profiler was stopped, or this process is ending */
};

enum role_change {
    JOINED_LEADER,
    LOST_LEADER,
    BECAME_LEADER,
    STOPPED_PROFILING,
    WAS_FORKED,
    WAS_RESET
};

/* What a host's thread can ask of the collector, beyond enum call. */
enum {
    CALL_HAND_OVER = CALL_FIRST_UNUSED,        /* stop profiling, and pass the port to a member */
    CALL_STOP_FAMILY = CALL_FIRST_UNUSED << 1, /* stop profiling, and have the members stop too */
    CALL_END_THREAD = CALL_FIRST_UNUSED << 2,
    CALL_PREPARE_PARKING = CALL_FIRST_UNUSED << 3, /* see parking.h */
    CALL_PARK = CALL_FIRST_UNUSED << 4,            /* end the thread, to be started again */
};

/* What an epoll event is about: one of these, or EVENT_PEER plus a peer's index. */
enum { EVENT_REQUESTS, EVENT_FAMILY, EVENT_LEADER, EVENT_PEER };

struct agent {
    struct lock lock;
    struct settings settings;
    struct agent_host host;
    struct family_key key;
    _Atomic enum role role;

    struct modules modules;
    struct sites sites;
    struct gatherer gatherer;
    struct local_target local;
    bool target_is_open;
    bool inherited; /* a forked child that has yet to free what its parent held as leader */

    /* The collector thread. */
    pthread_t collector;
    int epoll;
    int64_t next_work_ns;
    bool must_lead; /* it is the family's first process, whose start waits for the port */
    int start_error;
    struct reason start_reason;
    _Atomic bool has_no_collector;
    _Atomic uint32_t started; /* counts the collector's starts */

    /* A caller sets its bits in `calls`, and then increments `last_ticket`. The collector reads
     * them in the opposite order, so it has seen the bits of every ticket that it answers. */
    _Atomic uint32_t calls;
    _Atomic uint32_t last_ticket;
    _Atomic uint32_t answered_ticket;
    _Atomic bool waking;          /* a signal is on its way to the collector */
    _Atomic bool signal_busy;     /* one of the host's signals reached the collector */
    _Atomic bool needs_last_call; /* it has unsent samples, or a leader to tell when it leaves */
    _Atomic int64_t forked_ns;    /* the time of the latest fork */
    _Atomic uint32_t children_missed;

    struct reader reader;
    struct parking parking;
    struct member member;

    /* Used only while it leads. */
    struct leader leader;
    struct requests requests;
    struct peers peers;
    struct family_time family_time;
    struct server server;
    struct exports exports;
};

/* Once, for a zeroed agent. The gatherer reads unwind tables through `table_reader`. */
void agent_init(struct agent *agent, const struct table_reader *table_reader);
/* The only place where the role is assigned. */
void agent_change_role(struct agent *agent, enum role_change change);
/* epoll_ctl on the collector's set; `about` is an EVENT_ value. */
int agent_watch(struct agent *agent, int fd, int operation, uint32_t events, uint32_t about);
/* Tells the user of a failure from the collector, which does not have the host's descriptors. */
void agent_say(struct agent *agent, const char *text);
