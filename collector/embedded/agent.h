/* The state that the agent's files share. `lock` guards whatever is not atomic: the collector holds
 * it whenever it is not waiting, and the web thread while it is in the service. A host's thread
 * takes it only to fork, and never waits long. */
#pragma once

#include "collector/capture/agent_module.h"
#include "collector/channel/family_key.h"
#include "collector/gather/local.h"
#include "collector/store/requests.h"
#include "collector/store/sites.h"

enum role {
    ROLE_SEEKING, /* a leader, or failing that the lead */
    ROLE_MEMBER,
    ROLE_LEADER,
    ROLE_RETIRED, /* its family was stopped, or it has said farewell */
};

/* What a host's thread can ask of the collector, beyond enum call. */
enum {
    CALL_FAREWELL = CALL_FIRST_UNUSED,     /* hand over the lead */
    CALL_DISMISS = CALL_FIRST_UNUSED << 1, /* stop the family */
    CALL_LEAVE = CALL_FIRST_UNUSED << 2,   /* free everything and end the thread */
    CALL_PARK = CALL_FIRST_UNUSED << 3,    /* end the thread, to be started again */
    CALL_PREPARE_PARKING = CALL_FIRST_UNUSED << 4,
};

/* What an epoll event is about: one of these, or EVENT_MEMBER plus a member's index. */
enum { EVENT_REQUESTS, EVENT_FAMILY, EVENT_LEADER, EVENT_MEMBER };

struct agent {
    struct lock lock;
    struct settings settings;
    struct agent_host host;
    struct family_key key;

    _Atomic uint32_t role; /* enum role */
    struct modules modules;
    struct sites sites;
    struct gatherer gatherer;
    struct local_target local;
    struct requests requests; /* in the leader */
    int epoll;
    bool inherited; /* a forked child that has yet to throw away its parent's state */

    pthread_t collector;
    bool must_lead;
    int start_error;
    struct reason start_reason;
    _Atomic bool absent;      /* there is no collector to answer */
    _Atomic uint32_t started; /* counts the collector's starts */

    /* A caller sets its bits, then takes a ticket from `asked`. The collector reads them in the
     * opposite order, and publishes the ticket in `answered`. */
    _Atomic uint32_t calls;
    _Atomic uint32_t asked;
    _Atomic uint32_t answered;
    _Atomic bool waking;      /* a signal is on its way to the collector */
    _Atomic bool has_mail;    /* it owes a leader samples, or a goodbye */
    _Atomic bool signal_busy; /* one of the host's signals reached the collector */
    _Atomic int64_t forked_ns;
    _Atomic uint32_t children_missed;
};

extern struct agent agent;

int agent_watch(int fd, int operation, uint32_t events, uint32_t about);
/* Tells the user of a failure from the collector, which does not have the host's descriptors. */
void agent_say(const char *text);
