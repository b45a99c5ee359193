#include "collector/embedded/lifecycle.h"

#include "collector/base/clock.h"
#include "collector/base/explain.h"
#include "collector/base/raw_syscall.h"
#include "collector/embedded/agent.h"
#include "collector/embedded/collector.h"
#include "collector/embedded/exports.h"
#include "collector/embedded/leader.h"
#include "collector/embedded/member.h"
#include "collector/embedded/parking.h"
#include "collector/embedded/reader.h"
#include "collector/embedded/server.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>

enum {
    COLLECTOR_STACK_BYTES = 512 << 10,
    /* A child that execs or ends sooner than this never needs its leader. */
    JOIN_DELAY_NS = 10 * MILLISECOND_NS,
    FIRST_ROUTINE_NS = 200 * MILLISECOND_NS,
    FORK_WAIT_NS = 500 * MILLISECOND_NS,
    GOODBYE_WAIT_NS = 500 * MILLISECOND_NS,
    VANISH_WAIT_NS = SECOND_NS,
};

#define START_WAIT_NS (30 * SECOND_NS)
#define FAREWELL_WAIT_NS (5 * SECOND_NS)

static int start_collector(bool wait)
{
    const uint32_t start = agent.started + 1;
    agent.calls = 0;
    agent.absent = false;
    agent.answered = agent.asked;
    const int error =
        agent.host.create_thread(&agent.collector, COLLECTOR_STACK_BYTES, collector_main, NULL);
    if (error != 0)
        return explain_errno(&agent.start_reason, -error, "cannot start a thread");
    /* One that is slow to start is left to finish by itself. */
    if (!wait || !counter_await(&agent.started, start, START_WAIT_NS))
        return 0;
    if (agent.start_error < 0)
        pthread_join(agent.collector, NULL);
    return agent.start_error;
}

/* The kernel still counts a thread for a moment after it has been joined. */
static void await_vanishing(pid_t tid)
{
    const int64_t deadline_ns = monotonic_ns() + VANISH_WAIT_NS;
    while (tid != 0 && RAW_SYSCALL(SYS_tgkill, agent.local.target.pid, tid, 0) == 0 &&
           monotonic_ns() < deadline_ns)
        RAW_SYSCALL(SYS_nanosleep, &(struct timespec){.tv_nsec = 20 * MICROSECOND_NS});
}

static bool end_collector(uint32_t calls)
{
    const pid_t web = agent.local.target.own_threads[1];
    if (!collector_call(CALL_DRAIN, FAREWELL_WAIT_NS))
        return false;
    const pid_t collector = agent.local.target.own_threads[0];
    if (!collector_call(calls, FAREWELL_WAIT_NS) || (calls & CALL_PARK && !parking_is_in_use()))
        return false;
    pthread_join(agent.collector, NULL);
    await_vanishing(web);
    await_vanishing(collector);
    return true;
}

/* Once the profiler's threads, and with them its descriptors, have gone. */
static void forget_process_state(bool forked)
{
    modules_forget_files(&agent.modules);
    member_reset(JOIN_DELAY_NS, true);
    exports_reset(forked);
    parking_forget();
    agent.gatherer.counters = (struct counters){0};
    agent.role = ROLE_SEEKING;
    agent.inherited = true;
    agent.children_missed = 0;
    agent.forked_ns = 0;
}

static void clear_up(void)
{
    agent.host.capture->end();
    /* A web thread that is stuck may yet touch anything. */
    if (agent.local.target.own_threads[1] != 0 || !lock_take_within(&agent.lock, FORK_WAIT_NS))
        return;
    forget_process_state(false);
    collector_drop_inheritance();
    server_forget_settings();
    local_stop(&agent.local);
    gatherer_rest(&agent.gatherer);
    sites_free(&agent.sites);
    modules_free(&agent.modules);
    lock_release(&agent.lock);
}

static int open_gatherer(void)
{
    struct gatherer *const gatherer = &agent.gatherer;
    gatherer->settings = &agent.settings;
    gatherer->sites = sites_open(&agent.sites, &agent.modules);
    gatherer->modules = &agent.modules;
    gatherer->reader = &reader_on_demand;
    /* A child samples from its first moment, until its leader says otherwise. */
    gatherer->demand = (struct demand){.hz[PROFILE_CPU] = agent.must_lead ? 0 : agent.settings.hz};
    const int error = gatherer_open(gatherer);
    return error < 0 ? error
                     : local_open(&agent.local, gatherer, agent.host.capture,
                                  agent.must_lead ? 0 : FIRST_ROUTINE_NS);
}

/* A founder that has called exec leads again; any other child looks for its leader. */
static int find_family(void)
{
    const char *const listen = secure_getenv("PPROFD_LISTEN");
    const char *const inherited = agent.host.set_variable ? secure_getenv(FAMILY_VARIABLE) : NULL;
    const int error = inherited && family_key_parse(inherited, listen, &agent.key)
                          ? 0
                          : family_key_create(&agent.key, listen);
    agent.must_lead = agent.key.founder_pid == (uint64_t)getpid();
    if (agent.must_lead)
        agent.key.network = 0;
    return error;
}

static void announce_start(struct reason *warning)
{
    char key[FAMILY_TEXT_MAX], address[LISTEN_TEXT_MAX];
    if (!agent.must_lead)
        return;
    family_key_format(&agent.key, key);
    if (agent.host.set_variable)
        agent.host.set_variable(FAMILY_VARIABLE, key);
    if (agent.role != ROLE_LEADER || listen_address_is_local(&agent.settings.listen) ||
        agent.settings.token_file[0])
        return;
    listen_address_format(&agent.settings.listen, address);
    explain(warning, 0,
            "warning: listening on %s with no token, so anyone who can reach it can read this "
            "program's stacks and arguments; set --token-file (PPROFD_TOKEN_FILE)",
            address);
}

static void remember_surroundings(const struct settings *settings, const struct agent_host *host)
{
    agent.settings = *settings;
    agent.host = *host;
    if (!agent.settings.name[0])
        strncpy(agent.settings.name, program_invocation_short_name, sizeof agent.settings.name - 1);
}

static int64_t wanted_period_ns(void)
{
    const int32_t hz = agent.gatherer.demand.hz[PROFILE_CPU];
    return hz > 0 ? SECOND_NS / hz : 0;
}

int lifecycle_start(const struct settings *settings, const struct agent_host *host,
                    struct thread **self, struct reason *why)
{
    why->text[0] = '\0';
    if (agent.local.target.own_threads[0] || agent.local.target.own_threads[1])
        return explain(why, -EBUSY, "the profiler's last threads have not ended");
    remember_surroundings(settings, host);
    int error = find_family();
    if (error < 0)
        return explain_errno(why, error, "cannot start");
    error = agent.must_lead || !reader_can_wait() ? reader_load(why) : 0;
    /* Here, since the caller may be a constructor, holding the loader's lock. */
    if (error == 0 && agent.must_lead)
        error = server_load(why);
    if (error < 0)
        return error;

    error = open_gatherer();
    if (error < 0)
        return explain_errno(why, error, "cannot start");
    member_reset(JOIN_DELAY_NS, true);
    host->capture->begin(agent.local.target.channel, wanted_period_ns(), !agent.must_lead, self);
    error = start_collector(agent.must_lead);
    if (error < 0) {
        *why = agent.start_reason;
        clear_up();
        return error;
    }
    announce_start(why);
    return 0;
}

bool lifecycle_depart(enum departure departure)
{
    const struct channel *const channel = agent.local.target.channel;
    if (departure == DEPART_STOP || departure == DEPART_LAST_THREAD) {
        const bool ended = end_collector(CALL_GOODBYE | CALL_LEAVE |
                                         (departure == DEPART_STOP ? CALL_DISMISS : CALL_FAREWELL));
        if (ended && departure == DEPART_STOP)
            clear_up();
        else
            agent.host.capture->stop_timers();
        return ended;
    }
    if (agent.role == ROLE_LEADER) {
        if (departure == DEPART_EXIT)
            collector_call(CALL_GOODBYE | CALL_FAREWELL, FAREWELL_WAIT_NS);
        else if (channel->fast_running)
            collector_call(CALL_GOODBYE, GOODBYE_WAIT_NS);
    } else if (channel->pending || channel->gathering || agent.has_mail) {
        collector_call(departure == DEPART_EXIT ? CALL_GOODBYE | CALL_FAREWELL : CALL_GOODBYE,
                       GOODBYE_WAIT_NS);
    }
    return false;
}

/* Holding the lock across the fork gives the child a whole rule cache and module table. */
bool lifecycle_before_fork(bool confined)
{
    const bool prepared = !confined && lock_take_within(&agent.lock, FORK_WAIT_NS);
    if (!prepared)
        agent.children_missed++;
    return prepared;
}

void lifecycle_after_fork_in_parent(void)
{
    agent.forked_ns = monotonic_ns();
    lock_release(&agent.lock);
}

void lifecycle_after_fork_in_child(struct thread **self)
{
    const bool retired = agent.role == ROLE_RETIRED;
    lock_release_tried(&agent.lock);
    forget_process_state(true);
    local_after_fork(&agent.local);
    agent.must_lead = false;
    agent.host.capture->after_fork(agent.local.target.channel, retired ? 0 : wanted_period_ns(),
                                   self);
    agent.absent = true;
    agent.role = retired ? ROLE_RETIRED : ROLE_SEEKING;
}

int lifecycle_start_in_child(void)
{
    /* A signal handler may have forked again, and started it, before the first fork returned. */
    if (!agent.absent)
        return 0;
    const int error = agent.role == ROLE_RETIRED ? -ECANCELED : start_collector(false);
    if (error < 0)
        clear_up();
    return error;
}

bool lifecycle_step_aside(void)
{
    if (!collector_call(CALL_PREPARE_PARKING, FAREWELL_WAIT_NS))
        return false;
    parking_open();
    if (end_collector(CALL_OPEN_FILES | CALL_PARK))
        return true;
    atomic_fetch_and(&agent.calls, ~(uint32_t)CALL_PARK);
    parking_close();
    return false;
}

int lifecycle_step_back(void)
{
    agent.must_lead = false;
    const int error = start_collector(true);
    parking_close();
    if (error < 0)
        clear_up();
    return error;
}
