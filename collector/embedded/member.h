/* A process's connection to its leader: it finds the leader, or failing that becomes it, and sends
 * its samples. What cannot be sent without blocking is queued, within a cap. */
#pragma once

#include "collector/embedded/wire.h"

struct agent;

/* Several threads' wall time, and the span that holds it all. */
struct lost_wall {
    int64_t total_ns;
    int64_t start_ns;
    int64_t end_ns;
};

struct member {
    struct agent *agent;
    int link;
    bool blocked;
    bool warned;
    int64_t next_attempt_ns;
    int64_t retry_ns;
    int64_t joined_ns;
    uint32_t store;          /* the present leader's or the last's; 0 before the first */
    bool queued_live;        /* the outbox may hold live values */
    struct buffer outbox;    /* samples as on the wire, with our own module numbers */
    struct buffer announced; /* uint64_t: for each number, the serial that the leader knows it by */
    int64_t lost[PROFILE_KIND_COUNT][SAMPLE_VALUES]; /* what found the outbox full */
    struct lost_wall lost_wall[WALL_STREAM_COUNT];
    struct counters reported;
    int64_t reported_resident_bytes;
    int64_t reported_cpu_ns;
    uint32_t flushed_round;
    uint32_t refused_round; /* the last whose live values did not all fit */
    bool report_is_due;
    bool leaving;
    bool sent_backlog; /* and the leader may not have read it yet */
    bool waits_at_end; /* the leader has asked for that; forked children inherit it */
    struct message message;
};

/* Forgets the leader and the queue. The next attempt to join is after `delay_ns`. With `forked`,
 * the connection's descriptor is already gone. */
void member_reset(struct member *member, int64_t delay_ns, bool forked);
/* Joins or leads, now. */
int member_join_or_lead(struct member *member, bool may_lead, struct reason *why);

/* The heap's live values are dropped if the leader that asked for them is lost. */
void member_queue(struct member *member, const struct sample *sample);
void member_note(struct member *member, enum profile_kind kind, const char *text);
void member_add_kernel_share(struct member *member, const struct kernel_share *share);
/* Much is queued that the leader has yet to take. */
bool member_is_behind(const struct member *member);
void member_read(struct member *member);
/* Sends what it can, and returns when it must be called next. */
int64_t member_tick(struct member *member, bool routine);
/* Sends what it can, and says that the process is leaving. */
void member_leave(struct member *member);
