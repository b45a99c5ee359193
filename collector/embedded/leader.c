#include "collector/embedded/leader.h"

#include "collector/base/clock.h"
#include "collector/base/explain.h"
#include "collector/embedded/agent.h"
#include "collector/embedded/collector.h"

#include <string.h>
#include <sys/auxv.h>
#include <sys/epoll.h>

enum {
    FLUSH_WAIT_NS = SECOND_NS,
    LAST_FLUSH_WAIT_NS = 300 * MILLISECOND_NS,
    /* A daemon's parent exits as soon as it has forked. Its child gets this long to join. */
    SUCCESSOR_WAIT_NS = 100 * MILLISECOND_NS,
    OFFER_WAIT_NS = 200 * MILLISECOND_NS,
    HAND_OVER_NS_MAX = 600 * MILLISECOND_NS,
};

static int open_requests(struct leader *leader)
{
    struct agent *const agent = leader->agent;
    struct requests *const requests = &agent->requests;
    requests->lock = &agent->lock;
    requests->gatherer = &agent->gatherer;
    requests->add_counters = peers_add_counters;
    requests->counters_context = &agent->peers;
    requests->rate_hz_max = kernel_tick_hz();
    target_notice_kinds(&agent->local.target);
    const int error = requests_open(requests);
    return error < 0 ? error
                     : agent_watch(agent, requests->wake_fd, EPOLL_CTL_ADD, EPOLLIN | EPOLLET,
                                   EVENT_REQUESTS);
}

int leader_begin(struct leader *leader, int family, int port, struct reason *why)
{
    struct agent *const agent = leader->agent;
    leader->flush.kinds = 0;
    int error = peers_open(&agent->peers, family);
    if (error == 0)
        error = open_requests(leader);
    if (error < 0) {
        close_fd(&port);
        explain_errno(why, error, "cannot start");
    } else {
        error = server_open(&agent->server, port, why);
    }
    if (error < 0) {
        leader_end(leader, true);
        return error;
    }
    collector_open_files(agent);
    const struct address_space *const space = &agent->local.target.unwinder.space;
    const struct placement *const main =
        address_space_find(space, getauxval(AT_ENTRY), space->generation);
    agent->requests.main_module = main ? main->module : 0;
    const struct demand demand = requests_demand(&agent->requests);
    gatherer_set_demand(&agent->gatherer, &demand);
    agent_change_role(agent, BECAME_LEADER);
    return 0;
}

static void share_demand(struct leader *leader)
{
    struct agent *const agent = leader->agent;
    const struct demand demand = requests_demand(&agent->requests);
    if (memcmp(&demand, &agent->gatherer.demand, sizeof demand) == 0)
        return;
    leader->message.type = MESSAGE_DEMAND;
    leader->message.demand = demand;
    gatherer_set_demand(&agent->gatherer, &demand);
    peers_broadcast(&agent->peers, &leader->message);
}

static void run_flushes(struct leader *leader)
{
    struct agent *const agent = leader->agent;
    for (;;) {
        if (leader->flush.kinds == 0) {
            if (!requests_begin_flush(&agent->requests, monotonic_ns(), &leader->flush))
                return;
            peers_flush(&agent->peers, &leader->flush);
            collector_flush(agent, &leader->flush);
            leader->flush_deadline_ns = monotonic_ns() + FLUSH_WAIT_NS;
        }
        if (!peers_have_flushed(&agent->peers) && monotonic_ns() < leader->flush_deadline_ns)
            return;
        if (flush_wants(&leader->flush, PROFILE_CPU))
            family_time_flush(&agent->family_time, leader->flush.time_ns);
        peers_end_flush(&agent->peers, &leader->flush);
        requests_end_flush(&agent->requests);
        leader->flush.kinds = 0;
    }
}

int64_t leader_tick(struct leader *leader, bool routine)
{
    struct agent *const agent = leader->agent;
    run_flushes(leader);
    share_demand(leader);
    if (routine) {
        peers_accept(&agent->peers);
        peers_maintain(&agent->peers, monotonic_ns());
        store_maintain(&agent->requests.store, monotonic_ns());
    }
    return leader->flush.kinds ? leader->flush_deadline_ns : requests_next_due_ns(&agent->requests);
}

void leader_finish_requests(struct leader *leader, const char *reason)
{
    struct agent *const agent = leader->agent;
    const int64_t deadline_ns = monotonic_ns() + LAST_FLUSH_WAIT_NS;
    do {
        requests_cut_short(&agent->requests, reason);
        run_flushes(leader);
        leader->flush_deadline_ns = MINIMUM(leader->flush_deadline_ns, deadline_ns);
        if (leader->flush.kinds)
            collector_turn(agent, deadline_ns);
    } while (leader->flush.kinds && monotonic_ns() < deadline_ns);
    leader->flush_deadline_ns = 0;
    run_flushes(leader);
    server_pause(&agent->server, true);
}

void leader_hand_over(struct leader *leader)
{
    struct agent *const agent = leader->agent;
    const int64_t end_ns = monotonic_ns() + HAND_OVER_NS_MAX;
    peers_accept(&agent->peers);
    for (int64_t deadline_ns = 0;
         peers_offer_state(&agent->peers) != OFFER_TAKEN && monotonic_ns() < end_ns;) {
        if (peers_offer_state(&agent->peers) == OFFER_NONE || monotonic_ns() >= deadline_ns) {
            const bool offered = peers_offer_lead(&agent->peers, server_listener(&agent->server));
            deadline_ns =
                offered ? monotonic_ns() + OFFER_WAIT_NS : agent->forked_ns + SUCCESSOR_WAIT_NS;
            if (offered && peers_offer_state(&agent->peers) == OFFER_NONE)
                continue;
            if (monotonic_ns() >= deadline_ns)
                return;
        }
        collector_turn(agent, deadline_ns);
    }
}

void leader_stop_family(struct leader *leader)
{
    peers_accept(&leader->agent->peers);
    leader->message.type = MESSAGE_STOP;
    peers_broadcast(&leader->agent->peers, &leader->message);
}

/* The port goes first: members that see the family's socket close will try for it. */
void leader_end(struct leader *leader, bool destroy)
{
    struct agent *const agent = leader->agent;
    const bool paused = server_pause(&agent->server, false);
    server_close(&agent->server, destroy);
    peers_close(&agent->peers, false);
    family_time_close(&agent->family_time);
    if (destroy && paused)
        requests_close(&agent->requests, false);
}

void leader_free_inherited(struct leader *leader)
{
    struct agent *const agent = leader->agent;
    server_forget(&agent->server);
    peers_close(&agent->peers, true);
    family_time_close(&agent->family_time);
    requests_close(&agent->requests, true);
}
