/* Joins the leader or takes the lead, and does as the leader asks. outbox.c does the sending. */
#include "collector/embedded/member.h"

#include "collector/base/clock.h"
#include "collector/base/explain.h"
#include "collector/embedded/agent.h"
#include "collector/embedded/collector.h"
#include "collector/embedded/outbox.h"
#include "collector/embedded/wire.h"

#include <errno.h>
#include <string.h>
#include <sys/epoll.h>

enum {
    FIRST_RETRY_NS = 10 * MILLISECOND_NS,
    LAST_RETRY_NS = 2 * SECOND_NS,
    REPORTED_CPU_NS = 100 * MICROSECOND_NS, /* more than the noise in an idle process's time */
};

void member_reset(struct member *member, int64_t delay_ns, bool forked)
{
    if (!forked)
        close_fd(&member->link);
    member->link = -1;
    member->outbox.size = member->announced.size = 0;
    heap_report_afresh(&member->agent->local.target.heap);
    member->store = 0;
    memset(member->lost, 0, sizeof member->lost);
    memset(member->lost_wall, 0, sizeof member->lost_wall);
    member->reported = (struct counters){0};
    member->sent_backlog = member->warned = member->leaving = member->report_is_due = false;
    member->next_attempt_ns = monotonic_ns() + delay_ns;
    member->retry_ns = FIRST_RETRY_NS;
    member->agent->needs_last_call = member->waits_at_end;
}

static void retry_later(struct member *member)
{
    member->next_attempt_ns = monotonic_ns() + member->retry_ns;
    member->retry_ns = MINIMUM(member->retry_ns * 2, (int64_t)LAST_RETRY_NS);
}

/* A new store must be told of the live blocks again. It is known by its own id, since a leader that
 * executes another program keeps its pid. */
static void note_store(struct member *member, uint32_t store)
{
    if (member->store != 0 && member->store != store)
        heap_change_store(&member->agent->local.target);
    member->store = store;
}

/* The delay before the next attempt keeps growing while connections are short-lived. */
static void disconnect(struct member *member)
{
    close(take_fd(&member->link));
    agent_change_role(member->agent, LOST_LEADER);
    if (member->queued_live)
        outbox_drop_live_values(member);
    heap_report_afresh(&member->agent->local.target.heap);
    if (monotonic_ns() - member->joined_ns > LAST_RETRY_NS)
        member->retry_ns = FIRST_RETRY_NS;
    retry_later(member);
}

static int join(struct member *member, int link)
{
    struct agent *const agent = member->agent;
    member->link = link;
    member->blocked = false;
    member->announced.size = member->flushed_round = 0;
    member->joined_ns = monotonic_ns();
    member->report_is_due = true;
    member->message.type = MESSAGE_HELLO;
    member->message.hello.version = wire_version();
    member->message.hello.pid = getpid();
    memcpy(member->message.hello.secret, agent->key.secret, sizeof agent->key.secret);
    int error = member_send_message(member, NULL);
    if (error == 0)
        error = agent_watch(agent, link, EPOLL_CTL_ADD, EPOLLIN, EVENT_LEADER);
    if (error < 0) {
        close(take_fd(&member->link));
        return error;
    }
    agent_change_role(agent, JOINED_LEADER);
    agent->needs_last_call = true;
    return 0;
}

static int lead(struct member *member, int family, int port, struct reason *why)
{
    struct agent *const agent = member->agent;
    const int error = leader_begin(&agent->leader, family, port, why);
    if (error < 0)
        return error;
    outbox_move_to_store(member);
    note_store(member, agent->gatherer.demand.store);
    return 0;
}

int member_join_or_lead(struct member *member, bool may_lead, struct reason *why)
{
    struct agent *const agent = member->agent;
    collector_free_inherited(agent);
    const int link = family_connect(&agent->key);
    if (link >= 0) {
        const int error = join(member, link);
        return error < 0 ? explain_errno(why, error, "cannot join the family") : 0;
    }
    const int family = may_lead && link == -ECONNREFUSED ? family_listen(&agent->key) : link;
    if (family < 0)
        return explain_errno(why, family, "cannot reach the family's leader");
    return lead(member, family, -1, why);
}

static void try_to_join(struct member *member)
{
    struct reason why;
    if (member_join_or_lead(member, true, &why) == 0)
        return;
    retry_later(member);
    if (member->retry_ns == LAST_RETRY_NS && !member->warned) {
        struct reason text;
        explain(&text, 0, "process %d is not being profiled: %s", member->agent->local.target.pid,
                why.text);
        agent_say(member->agent, text.text);
        member->warned = true;
    }
}

static void take_over(struct member *member, int fds[MESSAGE_FDS_MAX])
{
    if (member->leaving || fds[1] < 0) {
        disconnect(member);
        return;
    }
    member->agent->settings.listen = member->message.address;
    member->message.type = MESSAGE_TAKEN_OVER;
    /* If it cannot be told, the leader gave up waiting, and may have chosen another. */
    const bool told = member_send_message(member, NULL) == 0;
    disconnect(member);
    if (!told)
        return;
    struct reason why;
    const int family = take_fd(&fds[1]);
    lead(member, family, take_fd(&fds[0]), &why);
}

static void handle_message(struct member *member, int fds[MESSAGE_FDS_MAX])
{
    struct agent *const agent = member->agent;
    if (member->message.type == MESSAGE_DEMAND) {
        gatherer_set_demand(&agent->gatherer, &member->message.demand);
        note_store(member, agent->gatherer.demand.store);
    } else if (member->message.type == MESSAGE_FLUSH) {
        const struct flush flush = member->message.flush;
        collector_flush(agent, &flush);
        member->flushed_round = flush.round;
        member->report_is_due = true;
    } else if (member->message.type == MESSAGE_TAKE_OVER) {
        take_over(member, fds);
    } else if (member->message.type == MESSAGE_WAIT_AT_END) {
        member->waits_at_end = member->message.waits_at_end != 0;
    } else if (member->message.type == MESSAGE_STOP) {
        member_reset(member, 0, false);
        agent_change_role(agent, STOPPED_PROFILING);
    }
}

void member_read(struct member *member)
{
    while (member->agent->role == ROLE_MEMBER) {
        int fds[MESSAGE_FDS_MAX];
        const ssize_t size = wire_receive(member->link, &member->message, fds, NULL);
        if (size > 0)
            handle_message(member, fds);
        close_fd(&fds[0]);
        close_fd(&fds[1]);
        if (size == -EAGAIN)
            return;
        if (size <= 0)
            disconnect(member);
    }
}

int64_t member_tick(struct member *member, bool routine)
{
    struct agent *const agent = member->agent;
    if (agent->role == ROLE_UNCONNECTED && monotonic_ns() >= member->next_attempt_ns)
        try_to_join(member);
    if (agent->role != ROLE_MEMBER)
        return agent->role == ROLE_UNCONNECTED ? member->next_attempt_ns : 0;
    /* The process is still here long after it said that it was leaving, so its exec failed. */
    if (routine && member->leaving && monotonic_ns() >= member->next_attempt_ns) {
        member->leaving = false;
        member->report_is_due = true;
    }
    member->report_is_due |=
        member->reported.values[GAUGE_THREADS] != agent->gatherer.counters.values[GAUGE_THREADS] ||
        member->reported_resident_bytes != agent->gatherer.resident_bytes ||
        llabs(agent->local.target.balance.checked.exact_ns - member->reported_cpu_ns) >
            REPORTED_CPU_NS;
    member->sent_backlog = member->sent_backlog && !outbox_is_delivered(member);
    outbox_transmit(member);
    if (member->outbox.size == 0)
        outbox_release_files(member);
    if (routine && member->outbox.size == 0)
        modules_sweep(&agent->modules);
    return NO_DEADLINE;
}

void member_leave(struct member *member)
{
    struct reason why;
    if (member->agent->role == ROLE_UNCONNECTED &&
        (member->outbox.size > 0 || member->waits_at_end))
        member_join_or_lead(member, false, &why);
    member->leaving = member->report_is_due = true;
    member->next_attempt_ns = monotonic_ns() + LAST_RETRY_NS;
    if (member->agent->role != ROLE_MEMBER)
        return;
    outbox_transmit(member);
    outbox_deliver_backlog(member);
}
