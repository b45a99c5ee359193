/* The collector sleeps in epoll_pwait. The host's threads, which cannot reach its descriptors, wake
 * it with the sampling signal, which it takes only while it waits. Signal handlers never wake it,
 * since they make no system calls, so it looks at the rings more often the fuller it finds them. */
#include "collector/embedded/collector.h"

#include "collector/base/clock.h"
#include "collector/base/explain.h"
#include "collector/base/raw_syscall.h"
#include "collector/embedded/agent.h"
#include "collector/embedded/leader.h"
#include "collector/embedded/member.h"
#include "collector/embedded/members.h"
#include "collector/embedded/parking.h"
#include "collector/embedded/reader.h"
#include "collector/sample/census.h"
#include "collector/sample/drain.h"
#include "collector/sample/fast.h"
#include "collector/sample/handler.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/epoll.h>
#include <sys/prctl.h>

enum {
    BUSY_INTERVAL_NS = 200 * MILLISECOND_NS,
    IDLE_INTERVAL_NS = 700 * MILLISECOND_NS,
    FLOOD_INTERVAL_NS = 20 * MILLISECOND_NS, /* also while the signal cannot wake it */
    FLOOD_BYTES = 256 << 10,
    EVENTS_PER_TURN = 64,
};

static struct {
    int64_t routine_ns;
    int64_t interval_ns;
    int64_t next_ns;
    size_t records; /* since the last routine */
    bool host_has_ended;
} collector;

static void add_sample(const struct sample *sample)
{
    if (agent.role == ROLE_LEADER)
        requests_add(&agent.requests, sample);
    else if (agent.role != ROLE_RETIRED)
        member_queue(sample);
}

static void dispatch(const struct sample *sample, const struct record *record)
{
    for (const struct source *const *source = agent_sources; *source; source++)
        if ((*source)->take && (*source)->kinds & 1U << sample->kind) {
            (*source)->take(&agent.collection, sample, record);
            return;
        }
    add_sample(sample);
}

static void add_note(enum profile_kind kind, const char *text)
{
    if (agent.role == ROLE_LEADER)
        requests_note(&agent.requests, kind, text);
    else
        member_note(kind, text);
}

void collector_flush(const struct flush *flush)
{
    struct collection *const collection = &agent.collection;
    collection->now_ns = flush->time_ns;
    census_take(collection);
    drain_rings(collection);
    for (const struct source *const *source = agent_sources; *source; source++)
        if ((*source)->flush)
            (*source)->flush(collection, flush);
    if (agent.children_missed > 0)
        sink_note(&collection->sink, PROFILE_CPU,
                  "%u children of process %d are not profiled: they were forked under a seccomp "
                  "filter, or while the profiler was held up",
                  agent.children_missed, collection->pid);
    collection->now_ns = monotonic_ns();
}

void collector_leader_changed(void)
{
    for (const struct source *const *source = agent_sources; *source; source++)
        if ((*source)->leader_changed)
            (*source)->leader_changed(&agent.collection);
}

void collector_open_files(void)
{
    reader_require();
    unwinder_refresh(&agent.collection.unwinder);
    struct address_space *const space = &agent.collection.unwinder.space;
    const struct placement *const placements = space->placements.data;
    for (size_t i = 0; i < BUFFER_COUNT(&space->placements, struct placement); i++)
        address_space_open(space, &placements[i], agent.role != ROLE_MEMBER);
}

void collector_drop_inheritance(void)
{
    if (agent.inherited)
        leader_abandon();
    agent.inherited = false;
}

static void do_routine(int64_t now_ns)
{
    reader_require();
    if (!registry.signal_lost && agent.host.signal_is_displaced())
        registry.signal_lost = true;
    collector.host_has_ended = census_take(&agent.collection) == 0;
    unwinder_refresh(&agent.collection.unwinder);
    collector.interval_ns = collector.records > 0
                                ? BUSY_INTERVAL_NS
                                : MINIMUM(collector.interval_ns * 2, (int64_t)IDLE_INTERVAL_NS);
    collector.routine_ns = now_ns + collector.interval_ns;
    collector.records = 0;
}

static void work(void)
{
    struct collection *const collection = &agent.collection;
    const int64_t now_ns = collection->now_ns = monotonic_ns();
    const bool routine = now_ns >= collector.routine_ns;
    collection->unwinder.space.trusted_generation = agent.trusted_generation;
    const struct drained drained = drain_rings(collection);
    collector.records += drained.records;
    if (routine)
        do_routine(now_ns);

    int64_t next_ns =
        drained.bytes > FLOOD_BYTES ? now_ns + FLOOD_INTERVAL_NS : collector.routine_ns;
    const int64_t leader_ns = agent.role == ROLE_LEADER ? leader_tick(routine) : NO_DEADLINE;
    next_ns = MINIMUM(next_ns, leader_ns);
    for (const struct source *const *source = agent_sources; *source; source++) {
        const int64_t source_ns =
            (*source)->tick ? (*source)->tick(collection, &agent.demand, routine) : NO_DEADLINE;
        next_ns = MINIMUM(next_ns, source_ns);
    }
    if (agent.role == ROLE_MEMBER || agent.role == ROLE_SEEKING) {
        const int64_t member_ns = member_tick(routine);
        next_ns = MINIMUM(next_ns, member_ns);
    }
    collector.next_ns = next_ns;
}

static int wait_for_events(struct epoll_event *events, int64_t deadline_ns)
{
    const bool by_signal = !registry.signal_lost && !atomic_exchange(&agent.signal_busy, false);
    sigset_t mask;
    sigfillset(&mask);
    if (by_signal)
        sigdelset(&mask, registry.signal);
    const int64_t left_ns = deadline_ns - monotonic_ns();
    const int64_t wait_ns = MINIMUM(left_ns, by_signal ? IDLE_INTERVAL_NS : FLOOD_INTERVAL_NS);
    const int wait_ms = wait_ns > 0 ? (int)((wait_ns + MILLISECOND_NS - 1) / MILLISECOND_NS) : 0;

    agent.awake = false;
    lock_release(&agent.lock);
    const int count = epoll_pwait(agent.epoll, events, EVENTS_PER_TURN, wait_ms, &mask);
    lock_take(&agent.lock);
    agent.awake = true;
    return count;
}

static void turn(int64_t deadline_ns)
{
    struct epoll_event events[EVENTS_PER_TURN];
    const int count = wait_for_events(events, MINIMUM(deadline_ns, collector.next_ns));
    for (int i = 0; i < count; i++) {
        const uint32_t about = events[i].data.u32;
        if (about == EVENT_LEADER)
            member_read();
        else if (about == EVENT_FAMILY && agent.role == ROLE_LEADER)
            members_accept();
        else if (about >= EVENT_MEMBER && agent.role == ROLE_LEADER)
            members_read(about - EVENT_MEMBER);
    }
    work();
}

/* A leader's samples go with it; a member's must be sent. */
static void say_goodbye(uint32_t calls)
{
    fast_pause();
    if (agent.role == ROLE_MEMBER || agent.role == ROLE_SEEKING) {
        const struct flush last = {.kinds = ~(1U << PROFILE_THREADS), .time_ns = monotonic_ns()};
        if (agent.role == ROLE_MEMBER)
            collector_flush(&last);
        member_say_goodbye();
    }
    if (!(calls & (CALL_FAREWELL | CALL_DISMISS)))
        return;
    if (agent.role == ROLE_LEADER) {
        leader_finish_requests(
            calls & CALL_DISMISS ? "the profiler was stopped" : "the program ended", turn);
        if (calls & CALL_DISMISS)
            leader_dismiss_family();
        else
            leader_hand_over(turn);
        leader_end(calls & CALL_DISMISS);
    }
    agent.demand = (struct demand){0};
    agent.role = ROLE_RETIRED;
}

/* Returns whether the thread goes on. */
static bool answer_calls(void)
{
    const uint32_t ticket = agent.asked;
    uint32_t calls = atomic_exchange(&agent.calls, 0);
    if (collector.host_has_ended)
        calls = CALL_GOODBYE | CALL_FAREWELL | CALL_LEAVE;
    if (calls == 0 && ticket == agent.answered)
        return true;
    drain_rings(&agent.collection);
    if (calls & CALL_SCAN)
        unwinder_refresh(&agent.collection.unwinder);
    if (calls & CALL_OPEN_FILES)
        collector_open_files();
    if (calls & CALL_GOODBYE)
        say_goodbye(calls);
    const bool parked = calls & CALL_PARK && parking_leave();
    counter_publish(&agent.answered, ticket);
    return !parked && !(calls & CALL_LEAVE);
}

bool collector_call(uint32_t calls, int64_t timeout_ns)
{
    if (agent.absent)
        return false;
    atomic_fetch_or(&agent.calls, calls);
    const uint32_t ticket = atomic_fetch_add(&agent.asked, 1) + 1;
    /* With no id yet, it is still starting, and will look before it waits. */
    const pid_t tid = agent.collection.own_threads[0];
    siginfo_t info = {.si_signo = registry.signal, .si_code = SI_QUEUE};
    info.si_value = signal_value(SIGNAL_WAKE, 0);
    if (tid != 0 && !registry.signal_lost && !atomic_exchange(&registry.waking, true) &&
        RAW_SYSCALL(SYS_rt_tgsigqueueinfo, agent.collection.pid, tid, info.si_signo, &info) < 0)
        registry.waking = false;
    return timeout_ns == 0 || counter_await(&agent.answered, ticket, timeout_ns);
}

/* Gives the thread a descriptor table of its own, with nothing of the host's in it. */
static int open_descriptors(struct reason *why)
{
    /* gVisor refuses a range that goes beyond INT_MAX. */
    if (RAW_SYSCALL(SYS_close_range, 0, INT_MAX, CLOSE_RANGE_UNSHARE) < 0)
        return explain(why, -ENOSYS, "close_range is refused; pprofd needs Linux 5.9 or later");
    agent.epoll = epoll_create1(EPOLL_CLOEXEC);
    /* A library that writes to standard error must not find a socket of ours there. */
    if (agent.epoll < 0 || dup(agent.epoll) < 0 || dup(agent.epoll) < 0)
        return explain_errno(why, -errno, "cannot start");
    struct address_space *const space = &agent.collection.unwinder.space;
    space->proc = open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (agent.must_lead && faccessat(space->proc, "self/maps", F_OK, 0) < 0)
        return explain(why, -ENOENT, "/proc is not mounted");
    return 0;
}

static int begin(struct reason *why)
{
    agent.collection.sink = (struct sink){add_sample, add_note};
    agent.collection.dispatch = dispatch;
    agent.collection.guard_signal_overflow = agent.host.guard_signal_overflow;
    agent.collection.settings = &agent.settings;
    agent.collection.counters.values[GAUGE_PROCESSES] = 1;
    collector.interval_ns = BUSY_INTERVAL_NS;
    collector.routine_ns = agent.must_lead ? 0 : monotonic_ns() + BUSY_INTERVAL_NS;
    collector.host_has_ended = false;
    const int error = open_descriptors(why);
    if (error < 0 || !agent.must_lead)
        return error;
    return member_seek(true, why);
}

/* A child's start is not waited for, so it must speak for itself. */
static void give_up(void)
{
    census_stop_timers();
    agent.absent = true;
    counter_publish(&agent.answered, agent.asked);
    if (agent.must_lead || parking_is_in_use())
        return;
    struct reason text;
    explain(&text, 0, "process %d is not being profiled: %s", agent.collection.pid,
            agent.start_reason.text);
    agent_say(text.text);
}

void *collector_main(void *unused)
{
    prctl(PR_SET_NAME, "pprofd-collect");
    lock_take(&agent.lock);
    agent.awake = true;
    registry.waking = false;
    agent.collection.own_threads[0] = agent.collection.unwinder.space.pid = gettid();
    agent.start_error = parking_is_in_use() ? parking_return() : begin(&agent.start_reason);
    if (agent.start_error == 0 && agent.must_lead)
        work();
    else
        collector.next_ns =
            agent.start_error == 0 && agent.role == ROLE_SEEKING ? member_tick(false) : 0;
    const bool started = agent.start_error == 0;
    if (!started)
        give_up();
    counter_publish(&agent.started, agent.started + 1);
    while (started && answer_calls())
        turn(NO_DEADLINE);
    agent.collection.own_threads[0] = 0;
    agent.awake = false;
    lock_release(&agent.lock);
    return unused;
}
