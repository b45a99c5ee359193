#include "collector/embedded/leader.h"

#include "collector/base/clock.h"
#include "collector/base/explain.h"
#include "collector/embedded/agent.h"
#include "collector/embedded/collector.h"
#include "collector/embedded/members.h"
#include "collector/embedded/server.h"

#include <string.h>
#include <sys/auxv.h>
#include <sys/epoll.h>

enum {
    FLUSH_WAIT_NS = SECOND_NS,
    LAST_FLUSH_WAIT_NS = 300 * MILLISECOND_NS,
    /* A daemon's parent exits as soon as it has forked. Its child gets this long to join. */
    HEIR_WAIT_NS = 100 * MILLISECOND_NS,
    OFFER_WAIT_NS = 200 * MILLISECOND_NS,
    HAND_OVER_NS_MAX = 600 * MILLISECOND_NS,
};

static struct {
    struct flush flush; /* with no kinds, there is none under way */
    int64_t flush_deadline_ns;
    struct message message;
} leader;

static int open_requests(void)
{
    struct requests *const requests = &agent.requests;
    requests->lock = &agent.lock;
    requests->gatherer = &agent.gatherer;
    requests->add_counters = members_add_counters;
    requests->rate_hz_max = kernel_tick_hz();
    target_notice_kinds(&agent.local.target);
    const int error = requests_open(requests);
    return error < 0
               ? error
               : agent_watch(requests->wake_fd, EPOLL_CTL_ADD, EPOLLIN | EPOLLET, EVENT_REQUESTS);
}

int leader_begin(int family, int port, struct reason *why)
{
    leader.flush.kinds = 0;
    int error = members_open(family);
    if (error == 0)
        error = open_requests();
    if (error < 0) {
        close_fd(&port);
        explain_errno(why, error, "cannot start");
    } else {
        error = server_open(port, why);
    }
    if (error < 0) {
        leader_end(true);
        return error;
    }
    collector_open_files();
    const struct address_space *const space = &agent.local.target.unwinder.space;
    const struct placement *const main =
        address_space_find(space, getauxval(AT_ENTRY), space->generation);
    agent.requests.main_module = main ? main->module : 0;
    const struct demand demand = requests_demand(&agent.requests);
    gatherer_set_demand(&agent.gatherer, &demand);
    agent.role = ROLE_LEADER;
    return 0;
}

static void share_demand(void)
{
    const struct demand demand = requests_demand(&agent.requests);
    if (memcmp(&demand, &agent.gatherer.demand, sizeof demand) == 0)
        return;
    leader.message.type = MESSAGE_DEMAND;
    leader.message.demand = demand;
    gatherer_set_demand(&agent.gatherer, &demand);
    members_tell(&leader.message);
}

static void run_flushes(void)
{
    for (;;) {
        if (leader.flush.kinds == 0) {
            if (!requests_begin_flush(&agent.requests, monotonic_ns(), &leader.flush))
                return;
            members_flush(&leader.flush);
            collector_flush(&leader.flush);
            leader.flush_deadline_ns = monotonic_ns() + FLUSH_WAIT_NS;
        }
        if (!members_have_flushed() && monotonic_ns() < leader.flush_deadline_ns)
            return;
        members_end_flush(&leader.flush);
        requests_end_flush(&agent.requests);
        leader.flush.kinds = 0;
    }
}

int64_t leader_tick(bool routine)
{
    run_flushes();
    share_demand();
    if (routine) {
        members_accept();
        members_expire(monotonic_ns());
        store_maintain(&agent.requests.store, monotonic_ns());
    }
    return leader.flush.kinds ? leader.flush_deadline_ns : requests_next_due_ns(&agent.requests);
}

void leader_finish_requests(const char *reason, void (*turn)(int64_t deadline_ns))
{
    const int64_t deadline_ns = monotonic_ns() + LAST_FLUSH_WAIT_NS;
    do {
        requests_cut_short(&agent.requests, reason);
        run_flushes();
        leader.flush_deadline_ns = MINIMUM(leader.flush_deadline_ns, deadline_ns);
        if (leader.flush.kinds)
            turn(deadline_ns);
    } while (leader.flush.kinds && monotonic_ns() < deadline_ns);
    leader.flush_deadline_ns = 0;
    run_flushes();
    server_pause(true);
}

void leader_hand_over(void (*turn)(int64_t deadline_ns))
{
    const int64_t end_ns = monotonic_ns() + HAND_OVER_NS_MAX;
    members_accept();
    for (int64_t deadline_ns = 0; members_offer() != OFFER_TAKEN && monotonic_ns() < end_ns;) {
        if (members_offer() == OFFER_NONE || monotonic_ns() >= deadline_ns) {
            const bool offered = members_offer_lead(server_listener());
            deadline_ns = offered ? monotonic_ns() + OFFER_WAIT_NS : agent.forked_ns + HEIR_WAIT_NS;
            if (offered && members_offer() == OFFER_NONE)
                continue;
            if (monotonic_ns() >= deadline_ns)
                return;
        }
        turn(deadline_ns);
    }
}

void leader_dismiss_family(void)
{
    members_accept();
    leader.message.type = MESSAGE_DISMISSED;
    members_tell(&leader.message);
}

/* The port goes first: members that see the family's socket close will try for it. */
void leader_end(bool destroy)
{
    const bool paused = server_pause(false);
    server_close(destroy);
    members_close(false);
    if (destroy && paused)
        requests_close(&agent.requests, false);
}

void leader_abandon(void)
{
    server_forget();
    members_close(true);
    requests_close(&agent.requests, true);
}
