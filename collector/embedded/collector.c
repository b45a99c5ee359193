/* The collector sleeps in epoll_pwait. The host's threads, which cannot reach its descriptors, wake
 * it with the sampling signal, which it takes only while it waits. Signal handlers never wake it,
 * since they make no system calls, so it looks at the rings more often the fuller it finds them. */
#include "collector/embedded/collector.h"

#include "collector/base/clock.h"
#include "collector/base/explain.h"
#include "collector/base/raw_syscall.h"
#include "collector/base/valgrind.h"
#include "collector/embedded/agent.h"
#include "collector/gather/drain.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/epoll.h>
#include <sys/prctl.h>

enum {
    WAIT_NS_MAX = 700 * MILLISECOND_NS,
    POLL_INTERVAL_NS = 20 * MILLISECOND_NS, /* while the signal cannot wake it */
    EVENTS_PER_TURN = 64,
};

static void add_sample(void *context, const struct sample *sample)
{
    struct agent *const agent = context;
    if (agent->role == ROLE_LEADER)
        requests_add(&agent->requests, sample);
    else if (agent->role != ROLE_STOPPED)
        member_queue(&agent->member, sample);
}

static void add_note(void *context, pid_t pid, enum profile_kind kind, const char *text)
{
    struct agent *const agent = context;
    if (agent->role == ROLE_LEADER)
        requests_note(&agent->requests, pid, kind, text);
    else
        member_note(&agent->member, kind, text);
}

static void add_kernel_share(void *context, pid_t pid, const struct kernel_share *share)
{
    struct agent *const agent = context;
    if (agent->role == ROLE_LEADER)
        requests_add_kernel_share(&agent->requests, pid, share);
    else
        member_add_kernel_share(&agent->member, share);
}

void collector_flush(struct agent *agent, const struct flush *flush)
{
    agent->gatherer.sink_is_behind = false;
    gatherer_flush(&agent->gatherer, flush);
    if (agent->children_missed > 0)
        sink_note(&agent->gatherer.sink, PROFILE_CPU,
                  "%u children of process %d are not profiled: they were forked under a seccomp "
                  "filter, or while the profiler was held up",
                  agent->children_missed, agent->local.target.pid);
}

void collector_open_files(struct agent *agent)
{
    server_preload_token(&agent->server);
    reader_require(&agent->reader);
    unwinder_refresh(&agent->local.target.unwinder);
    struct address_space *const space = &agent->local.target.unwinder.space;
    const struct placement *const placements = space->placements.data;
    for (size_t i = 0; i < BUFFER_COUNT(&space->placements, struct placement); i++)
        address_space_open(space, &placements[i], agent->role != ROLE_MEMBER);
}

void collector_free_inherited(struct agent *agent)
{
    if (agent->inherited)
        leader_free_inherited(&agent->leader);
    agent->inherited = false;
}

static void work(struct agent *agent)
{
    struct target *const target = &agent->local.target;
    const bool routine = monotonic_ns() >= target->routine_ns;
    if (routine)
        reader_require(&agent->reader);
    if (routine && !target->channel->signal_lost && agent->host.signal_is_displaced())
        target->channel->signal_lost = true;
    if (agent->calls != 0)
        target->due_ns = 0;

    /* The leader comes first, since it sets the demand. */
    agent->next_work_ns =
        agent->role == ROLE_LEADER ? leader_tick(&agent->leader, routine) : NO_DEADLINE;
    agent->gatherer.sink_is_behind = member_is_behind(&agent->member);
    agent->gatherer.sink_outlives_targets = agent->role == ROLE_MEMBER;
    const int64_t gatherer_ns = gatherer_tick(&agent->gatherer);
    agent->next_work_ns = MINIMUM(agent->next_work_ns, gatherer_ns);
    if (routine)
        unwinder_refresh(&target->unwinder);
    if (agent->role == ROLE_LEADER) {
        const int64_t family_ns = family_time_tick(&agent->family_time, routine);
        agent->next_work_ns = MINIMUM(agent->next_work_ns, family_ns);
        requests_update_kinds(&agent->requests);
        requests_tick(&agent->requests, agent->peers.resident_bytes);
        requests_release_files(&agent->requests);
        if (exports_are_due(&agent->exports))
            server_serve_exports(&agent->server);
    } else if (agent->role != ROLE_STOPPED) {
        const int64_t member_ns = member_tick(&agent->member, routine);
        agent->next_work_ns = MINIMUM(agent->next_work_ns, member_ns);
    }
}

static int wait_for_events(struct agent *agent, struct epoll_event *events, int64_t deadline_ns)
{
    const bool by_signal =
        !agent->local.target.channel->signal_lost && !atomic_exchange(&agent->signal_busy, false);
    sigset_t mask;
    sigfillset(&mask);
    if (by_signal)
        sigdelset(&mask, agent->host.signal);
    const int64_t left_ns = deadline_ns - monotonic_ns();
    const int64_t wait_ns = MINIMUM(left_ns, by_signal ? WAIT_NS_MAX : POLL_INTERVAL_NS);
    const int wait_ms = wait_ns > 0 ? (int)((wait_ns + MILLISECOND_NS - 1) / MILLISECOND_NS) : 0;

    int count;
    lock_release(&agent->lock);
    WITH_REPORTS(count = epoll_pwait(agent->epoll, events, EVENTS_PER_TURN, wait_ms, &mask));
    lock_take_last(&agent->lock);
    return count;
}

void collector_turn(struct agent *agent, int64_t deadline_ns)
{
    struct epoll_event events[EVENTS_PER_TURN];
    const int count = wait_for_events(agent, events, MINIMUM(deadline_ns, agent->next_work_ns));
    for (int i = 0; i < count; i++) {
        const uint32_t about = events[i].data.u32;
        if (about == EVENT_LEADER)
            member_read(&agent->member);
        else if (about == EVENT_FAMILY && agent->role == ROLE_LEADER)
            peers_accept(&agent->peers);
        else if (about >= EVENT_PEER && agent->role == ROLE_LEADER)
            peers_read(&agent->peers, about - EVENT_PEER);
    }
    work(agent);
}

/* Before exit, exec or stop. A member sends its last samples; a leader's end with its store. */
static void prepare_to_leave(struct agent *agent, uint32_t calls)
{
    signallers_pause(&agent->local.target);
    if (agent->role == ROLE_MEMBER || agent->role == ROLE_UNCONNECTED) {
        const struct flush last = {.kinds = ~(1U << PROFILE_THREADS), .time_ns = monotonic_ns()};
        if (agent->role == ROLE_MEMBER)
            collector_flush(agent, &last);
        member_leave(&agent->member);
    }
    if (!(calls & (CALL_HAND_OVER | CALL_STOP_FAMILY)))
        return;
    if (agent->role == ROLE_LEADER) {
        leader_finish_requests(&agent->leader, calls & CALL_STOP_FAMILY ? "the profiler was stopped"
                                                                        : "the program ended");
        if (calls & CALL_STOP_FAMILY)
            leader_stop_family(&agent->leader);
        else
            leader_hand_over(&agent->leader);
        leader_end(&agent->leader, calls & CALL_STOP_FAMILY);
    }
    agent_change_role(agent, STOPPED_PROFILING);
}

/* Returns whether the thread goes on. */
static bool answer_calls(struct agent *agent)
{
    const uint32_t ticket = agent->last_ticket;
    uint32_t calls = atomic_exchange(&agent->calls, 0);
    if (agent->local.target.alive == 0)
        calls = CALL_GOODBYE | CALL_HAND_OVER | CALL_END_THREAD;
    if (calls == 0 && ticket == agent->answered_ticket)
        return true;
    drain_thoroughly(&agent->local.target);
    if (calls & CALL_SCAN) {
        unwinder_refresh(&agent->local.target.unwinder);
        spans_find_context(&agent->local.target);
    }
    if (calls & CALL_OPEN_FILES)
        collector_open_files(agent);
    if (calls & (CALL_PAUSE_EVENTS | CALL_PARK))
        signallers_pause(&agent->local.target);
    if (calls & CALL_PREPARE_PARKING)
        parking_prepare(&agent->parking);
    if (calls & CALL_GOODBYE)
        prepare_to_leave(agent, calls);
    const bool parked = calls & CALL_PARK && parking_park(&agent->parking);
    WITH_REPORTS(counter_publish(&agent->answered_ticket, ticket));
    return !parked && !(calls & CALL_END_THREAD);
}

bool collector_call(struct agent *agent, uint32_t calls, int64_t timeout_ns)
{
    if (agent->has_no_collector)
        return false;
    atomic_fetch_or(&agent->calls, calls);
    const uint32_t ticket = atomic_fetch_add(&agent->last_ticket, 1) + 1;
    /* With no id yet, it is still starting, and will read the calls before it waits. */
    const pid_t tid = agent->local.target.own_threads[0];
    siginfo_t info = {.si_signo = agent->host.signal, .si_code = SI_QUEUE};
    info.si_value = signal_value(SIGNAL_WAKE, 0);
    if (tid != 0 && !agent->local.target.channel->signal_lost &&
        !atomic_exchange(&agent->waking, true) &&
        RAW_SYSCALL(SYS_rt_tgsigqueueinfo, agent->local.target.pid, tid, info.si_signo, &info) < 0)
        agent->waking = false;
    return timeout_ns == 0 || counter_await(&agent->answered_ticket, ticket, timeout_ns);
}

/* Gives the thread a descriptor table of its own, with nothing of the host's in it. */
static int open_descriptors(struct agent *agent, struct reason *why)
{
    /* gVisor refuses a range that goes beyond INT_MAX. */
    if (RAW_SYSCALL(SYS_close_range, 0, INT_MAX, CLOSE_RANGE_UNSHARE) < 0)
        return explain(why, -ENOSYS, "close_range is refused; pprofd needs Linux 5.9 or later");
    agent->epoll = epoll_create1(EPOLL_CLOEXEC);
    /* A library that writes to standard error must not find a socket of ours there. */
    if (agent->epoll < 0 || dup(agent->epoll) < 0 || dup(agent->epoll) < 0)
        return explain_errno(why, -errno, "cannot start");
    agent->gatherer.proc = open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (agent->must_lead && faccessat(agent->gatherer.proc, "self/maps", F_OK, 0) < 0)
        return explain(why, -ENOENT, "/proc is not mounted");
    return 0;
}

static int begin(struct agent *agent, struct reason *why)
{
    agent->gatherer.sink = (struct sink){.context = agent,
                                         .add = add_sample,
                                         .note = add_note,
                                         .add_kernel_share = add_kernel_share};
    agent->gatherer.lock = &agent->lock;
    const int error = open_descriptors(agent, why);
    local_take_over(&agent->local);
    if (error < 0 || !agent->must_lead)
        return error;
    return member_join_or_lead(&agent->member, true, why);
}

/* Nobody waits for a child's collector to start, so it reports its own failure. */
static void fail_start(struct agent *agent)
{
    agent->host.capture->stop_timers(agent->host.registry);
    agent->has_no_collector = true;
    counter_publish(&agent->answered_ticket, agent->last_ticket);
    if (agent->must_lead || parking_is_in_use(&agent->parking))
        return;
    struct reason text;
    explain(&text, 0, "process %d is not being profiled: %s", agent->local.target.pid,
            agent->start_reason.text);
    agent_say(agent, text.text);
}

void *collector_main(void *context)
{
    struct agent *const agent = context;
    prctl(PR_SET_NAME, "pprofd-collect");
    lock_take(&agent->lock);
    agent->waking = false;
    local_take_over(&agent->local);
    agent->start_error = parking_is_in_use(&agent->parking) ? parking_unpark(&agent->parking)
                                                            : begin(agent, &agent->start_reason);
    if (agent->start_error == 0 && agent->must_lead)
        work(agent);
    else
        agent->next_work_ns = agent->start_error == 0 && agent->role == ROLE_UNCONNECTED
                                  ? member_tick(&agent->member, false)
                                  : 0;
    const bool started = agent->start_error == 0;
    if (!started)
        fail_start(agent);
    counter_publish(&agent->started, agent->started + 1);
    while (started && answer_calls(agent))
        collector_turn(agent, NO_DEADLINE);
    agent->local.target.own_threads[0] = 0;
    lock_release(&agent->lock);
    return NULL;
}
