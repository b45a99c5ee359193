#include "collector/embedded/lifecycle.h"

#include "collector/base/clock.h"
#include "collector/base/explain.h"
#include "collector/base/parse.h"
#include "collector/base/raw_syscall.h"
#include "collector/embedded/agent.h"
#include "collector/embedded/collector.h"
#include "collector/embedded/namespace/heap.h"

#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <linux/capability.h>
#include <string.h>

enum {
    COLLECTOR_STACK_BYTES = 512 << 10,
    /* A child that execs or ends sooner than this never needs its leader. */
    JOIN_DELAY_NS = 10 * MILLISECOND_NS,
    FIRST_ROUTINE_NS = 200 * MILLISECOND_NS,
    FORK_WAIT_NS = 500 * MILLISECOND_NS,
    LAST_FLUSH_WAIT_NS = 500 * MILLISECOND_NS,
    CALL_WAIT_NS = 250 * MILLISECOND_NS,
    CHROOT_WAIT_NS = SECOND_NS,
    THREAD_EXIT_WAIT_NS = SECOND_NS,
};

#define START_WAIT_NS (30 * SECOND_NS)
#define SHUTDOWN_WAIT_NS (5 * SECOND_NS)

static int start_collector(struct agent *agent, bool wait)
{
    const uint32_t start = agent->started + 1;
    agent->calls = 0;
    agent->has_no_collector = false;
    agent->answered_ticket = agent->last_ticket;
    const int error =
        agent->host.create_thread(&agent->collector, COLLECTOR_STACK_BYTES, collector_main, agent);
    if (error != 0)
        return explain_errno(&agent->start_reason, -error, "cannot start a thread");
    /* One that is slow to start is left to finish by itself. */
    if (!wait || !counter_await(&agent->started, start, START_WAIT_NS))
        return 0;
    if (agent->start_error < 0)
        pthread_join(agent->collector, NULL);
    return agent->start_error;
}

/* The kernel still counts a thread for a moment after it has been joined. */
static void await_thread_exit(const struct agent *agent, pid_t tid)
{
    const int64_t deadline_ns = monotonic_ns() + THREAD_EXIT_WAIT_NS;
    while (tid != 0 && RAW_SYSCALL(SYS_tgkill, agent->local.target.pid, tid, 0) == 0 &&
           monotonic_ns() < deadline_ns)
        raw_sleep(&(struct timespec){.tv_nsec = 20 * MICROSECOND_NS});
}

static bool end_collector(struct agent *agent, uint32_t calls)
{
    const pid_t web = agent->local.target.own_threads[1];
    if (!collector_call(agent, CALL_DRAIN, SHUTDOWN_WAIT_NS))
        return false;
    const pid_t collector = agent->local.target.own_threads[0];
    const bool answered = collector_call(agent, calls, SHUTDOWN_WAIT_NS);
    if (calls & CALL_PARK ? !parking_settle(&agent->parking) : !answered)
        return false;
    pthread_join(agent->collector, NULL);
    await_thread_exit(agent, web);
    await_thread_exit(agent, collector);
    return true;
}

/* Once the profiler's threads, and with them its descriptors, have gone. */
static void forget_process_state(struct agent *agent, bool forked)
{
    modules_forget_files(&agent->modules);
    member_reset(&agent->member, JOIN_DELAY_NS, true);
    exports_reset(&agent->exports, forked);
    parking_forget(&agent->parking);
    agent->gatherer.counters = (struct counters){0};
    agent->gatherer.family.open = false;
    agent_change_role(agent, forked ? WAS_FORKED : WAS_RESET);
    agent->inherited = true;
    agent->children_missed = 0;
    agent->forked_ns = 0;
}

static void free_state(struct agent *agent)
{
    agent->host.capture->end(agent->host.registry);
    /* A web thread that is stuck may still use all of this, so then nothing is freed. */
    if (agent->local.target.own_threads[1] != 0 || !lock_take_within(&agent->lock, FORK_WAIT_NS))
        return;
    forget_process_state(agent, false);
    collector_free_inherited(agent);
    server_forget_settings(&agent->server);
    local_stop(&agent->local);
    agent->target_is_open = false;
    gatherer_rest(&agent->gatherer);
    sites_free(&agent->sites);
    modules_free(&agent->modules);
    lock_release(&agent->lock);
}

static int open_gatherer(struct agent *agent)
{
    struct gatherer *const gatherer = &agent->gatherer;
    gatherer->sites = sites_open(&agent->sites, &agent->modules);
    /* A child samples from its first moment, until its leader says otherwise. */
    gatherer->demand =
        (struct demand){.hz[PROFILE_CPU] = agent->must_lead ? 0 : agent->settings.hz};
    const int error = gatherer_open(gatherer);
    return error < 0 ? error
                     : local_open(&agent->local, gatherer, agent->host.capture,
                                  agent->host.registry, agent->must_lead ? 0 : FIRST_ROUTINE_NS);
}

/* The family's first process leads again after exec; any other child looks for its leader. */
static int find_family(struct agent *agent)
{
    const char *const listen = secure_getenv("PPROFD_LISTEN");
    const char *const inherited = agent->host.set_variable ? secure_getenv(FAMILY_VARIABLE) : NULL;
    const int error = inherited && family_key_parse(inherited, listen, &agent->key)
                          ? 0
                          : family_key_create(&agent->key, listen);
    agent->must_lead = agent->key.founder_pid == (uint64_t)getpid();
    if (agent->must_lead)
        agent->key.network = 0;
    return error;
}

static void announce_start(struct agent *agent, struct reason *warning)
{
    char key[FAMILY_TEXT_MAX], address[LISTEN_TEXT_MAX];
    if (!agent->must_lead)
        return;
    family_key_format(&agent->key, key);
    if (agent->host.set_variable)
        agent->host.set_variable(FAMILY_VARIABLE, key);
    if (agent->role != ROLE_LEADER || listen_address_is_local(&agent->settings.listen) ||
        agent->settings.token_file[0])
        return;
    listen_address_format(&agent->settings.listen, address);
    explain(warning, 0,
            "warning: listening on %s with no token, so anyone who can reach it can read this "
            "program's stacks and arguments; set --token-file (PPROFD_TOKEN_FILE)",
            address);
}

static void store_configuration(struct agent *agent, const struct settings *settings,
                                const struct agent_host *host)
{
    agent->settings = *settings;
    agent->host = *host;
    if (!agent->settings.name[0])
        strncpy(agent->settings.name, program_invocation_short_name,
                sizeof agent->settings.name - 1);
}

static int64_t wanted_period_ns(const struct agent *agent)
{
    const int32_t hz = agent->gatherer.demand.hz[PROFILE_CPU];
    return hz > 0 ? SECOND_NS / hz : 0;
}

int lifecycle_start(struct agent *agent, const struct settings *settings,
                    const struct agent_host *host, struct thread **self, struct reason *why)
{
    why->text[0] = '\0';
    if (agent->local.target.own_threads[0] || agent->local.target.own_threads[1])
        return explain(why, -EBUSY, "the profiler's last threads have not ended");
    /* After a stop that timed out, or a collector that failed to start. */
    if (agent->target_is_open)
        free_state(agent);
    if (agent->target_is_open)
        return explain(why, -EBUSY, "the profiler's last run has not been cleaned up");
    store_configuration(agent, settings, host);
    int error = find_family(agent);
    if (error < 0)
        return explain_errno(why, error, "cannot start");
    error = agent->must_lead || !reader_may_load_late() ? reader_load(&agent->reader, why) : 0;
    /* Here, since the caller may be a constructor, holding the loader's lock. */
    if (error == 0 && agent->must_lead)
        error = server_load(&agent->server, why);
    if (error < 0)
        return error;

    error = open_gatherer(agent);
    if (error < 0)
        return explain_errno(why, error, "cannot start");
    agent->target_is_open = true;
    member_reset(&agent->member, JOIN_DELAY_NS, true);
    host->capture->begin(host->registry, agent->local.target.channel, wanted_period_ns(agent),
                         !agent->must_lead, self);
    error = start_collector(agent, agent->must_lead);
    if (error < 0) {
        *why = agent->start_reason;
        free_state(agent);
        return error;
    }
    announce_start(agent, why);
    return 0;
}

bool lifecycle_depart(struct agent *agent, enum departure departure)
{
    const struct channel *const channel = agent->local.target.channel;
    local_set_left(&agent->local, true);
    if (departure == DEPART_STOP || departure == DEPART_LAST_THREAD) {
        const bool ended = end_collector(
            agent, CALL_GOODBYE | CALL_END_THREAD |
                       (departure == DEPART_STOP ? CALL_STOP_FAMILY : CALL_HAND_OVER));
        if (ended && departure == DEPART_STOP)
            free_state(agent);
        else
            agent->host.capture->stop_timers(agent->host.registry);
        return ended;
    }
    if (agent->role == ROLE_LEADER) {
        if (departure == DEPART_EXIT)
            collector_call(agent, CALL_GOODBYE | CALL_HAND_OVER, SHUTDOWN_WAIT_NS);
        else if (channel->events_open)
            collector_call(agent, CALL_GOODBYE, LAST_FLUSH_WAIT_NS);
    } else if (channel->pending || channel->gathering || channel->events_open ||
               agent->needs_last_call) {
        collector_call(agent,
                       departure == DEPART_EXIT ? CALL_GOODBYE | CALL_HAND_OVER : CALL_GOODBYE,
                       LAST_FLUSH_WAIT_NS);
    }
    return false;
}

void lifecycle_exec_failed(struct agent *agent)
{
    local_set_left(&agent->local, false);
}

/* Holding the lock across the fork gives the child a whole rule cache and module table. */
bool lifecycle_before_fork(struct agent *agent, bool confined)
{
    const bool prepared = !confined && lock_take_within(&agent->lock, FORK_WAIT_NS);
    if (prepared)
        local_before_fork(&agent->local);
    else
        agent->children_missed++;
    return prepared;
}

void lifecycle_after_fork_in_parent(struct agent *agent)
{
    agent->forked_ns = monotonic_ns();
    fork_pace_add(&agent->local.target.forks, agent->forked_ns);
    lock_release(&agent->lock);
}

void lifecycle_after_fork_in_child(struct agent *agent, struct thread **self)
{
    const bool stopped = agent->role == ROLE_STOPPED;
    agent->lock = (struct lock){0};
    private_heap_recover();
    forget_process_state(agent, true);
    local_after_fork(&agent->local);
    agent->must_lead = false;
    agent->host.capture->after_fork(agent->host.registry, agent->local.target.channel,
                                    stopped ? 0 : wanted_period_ns(agent), self);
    agent->has_no_collector = true;
}

int lifecycle_start_in_child(struct agent *agent)
{
    /* A signal handler may have forked again, and started it, before the first fork returned. */
    if (!agent->has_no_collector)
        return 0;
    const int error = agent->role == ROLE_STOPPED ? -ECANCELED : start_collector(agent, false);
    if (error < 0)
        free_state(agent);
    return error;
}

bool lifecycle_park(struct agent *agent)
{
    if (!collector_call(agent, CALL_PREPARE_PARKING, SHUTDOWN_WAIT_NS))
        return false;
    parking_open(&agent->parking);
    if (end_collector(agent, CALL_OPEN_FILES | CALL_PARK))
        return true;
    atomic_fetch_and(&agent->calls, ~(uint32_t)CALL_PARK);
    parking_close(&agent->parking);
    return false;
}

int lifecycle_unpark(struct agent *agent)
{
    agent->must_lead = false;
    const int error = start_collector(agent, true);
    parking_close(&agent->parking);
    if (error < 0)
        free_state(agent);
    return error;
}

/* Such a file is usually closed or removed as soon as it has been loaded. */
static bool has_fleeting_library(void)
{
    for (const struct link_map *map = _r_debug.r_map; map; map = map->l_next)
        if (parse_after_prefix(map->l_name, "/proc/") || parse_after_prefix(map->l_name, "/dev/"))
            return true;
    return false;
}

/* A thread that asks for a scan holds the loader's lock, which the collector needs to load the
 * reader. So that thread loads it, or goes without the scan. */
static bool prepare_scan(struct agent *agent)
{
    if (!reader_is_loaded(&agent->reader) && has_fleeting_library() &&
        lock_take_within(&agent->lock, CALL_WAIT_NS)) {
        struct reason why;
        reader_load(&agent->reader, &why);
        lock_release(&agent->lock);
    }
    return reader_is_loaded(&agent->reader);
}

bool lifecycle_call(struct agent *agent, uint32_t calls, int64_t timeout_ns)
{
    if (calls == CALL_FOREIGN_PROGRAM || (calls == CALL_SCAN && !prepare_scan(agent)))
        return true;
    return collector_call(agent, calls, timeout_ns);
}

void lifecycle_own_thread_signalled(struct agent *agent, bool by_host)
{
    if (by_host)
        agent->signal_busy = true;
    else
        agent->waking = false;
}

void lifecycle_open_files(struct agent *agent)
{
    const struct channel *const channel = agent->local.target.channel;
    if (agent->role != ROLE_LEADER || channel->generation != channel->rules.generation)
        collector_call(agent, CALL_OPEN_FILES, CALL_WAIT_NS);
}

/* A member may yet have to lead, and could load nothing from within its new root. The loading is
 * done on the caller's thread, so that it cannot be late. */
void lifecycle_before_chroot(struct agent *agent)
{
    if (agent->role != ROLE_LEADER && lock_take_within(&agent->lock, CHROOT_WAIT_NS)) {
        struct reason why;
        reader_load(&agent->reader, &why);
        server_load(&agent->server, &why);
        lock_release(&agent->lock);
    }
    collector_call(agent, CALL_OPEN_FILES, CHROOT_WAIT_NS);
}

bool lifecycle_capabilities_differ(struct agent *agent)
{
    if (agent->local.target.own_threads[0] == 0 && !collector_call(agent, CALL_DRAIN, CALL_WAIT_NS))
        return true;
    struct __user_cap_data_struct sets[2][_LINUX_CAPABILITY_U32S_3] = {0};
    for (size_t i = 0; i < COUNT_OF(sets); i++) {
        struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3,
                                                  i == 0 ? 0 : agent->local.target.own_threads[0]};
        RAW_SYSCALL(SYS_capget, &header, sets[i]);
    }
    return memcmp(sets[0], sets[1], sizeof sets[0]) != 0;
}
