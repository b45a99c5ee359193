#include "daemon/session/session.h"

#include "collector/base/clock.h"
#include "collector/base/explain.h"
#include "collector/embedded/requests.h"
#include "daemon/attach/jit_names.h"
#include "daemon/attach/roll_call.h"
#include "daemon/attach/rounds.h"

#include <errno.h>
#include <stdio.h>
#include <sys/epoll.h>

#define ROUTINE_NS (250 * MILLISECOND_NS)

enum { READY_MAX = 16 };

struct session {
    struct lock lock; /* over all the rest, which the web thread reaches through `requests` */
    struct requests requests;
    struct target target;
    struct roster roster;
    struct sampler sampler;
    struct rounds rounds;
    struct jit_names jit_names;
    int64_t next_routine_ns;
    int failed_hz; /* a rate that the sampler could not start at, or 0 */
    struct reason failure;
};

/* A sink has no context. */
static struct session the_session;

static void add_sample(const struct sample *sample)
{
    requests_add(&the_session.requests, sample);
}

static void add_note(enum profile_kind kind, const char *text)
{
    requests_note(&the_session.requests, kind, text);
}

static void read_counters(struct counters *counters)
{
    *counters = the_session.target.collection.counters;
    counters->values[COUNTER_PROFILER_NS] = (uint64_t)clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    counters->values[GAUGE_THREADS_UNSAMPLED] = the_session.sampler.events.threads_left_out;
    counters->values[GAUGE_PROCESSES] = 1;
    counters->values[GAUGE_HZ] = (uint64_t)the_session.sampler.hz;
}

static void finish_snapshot(struct snapshot *snapshot)
{
    jit_names_apply(&the_session.jit_names, snapshot);
}

/* CPU samples are also the stacks of the threads that are awake. */
static void set_rate(struct session *session, const struct demand *demand, int hz_min)
{
    const int hz = MAXIMUM(MAXIMUM(demand->hz[PROFILE_CPU], demand->hz[PROFILE_WALL]), hz_min);
    if (hz == 0 || hz != session->failed_hz)
        session->failed_hz = sampler_set_rate(&session->sampler, hz, &session->failure) ? hz : 0;
}

static void flush_due_requests(struct session *session, const struct demand *demand)
{
    struct flush flush;
    if (!requests_begin_flush(&session->requests, monotonic_ns(), &flush))
        return;
    sampler_settle(&session->sampler);
    if (flush.kinds & 1U << PROFILE_WALL)
        rounds_flush(&session->rounds);
    if (flush.kinds & 1U << PROFILE_THREADS) {
        set_rate(session, demand, ROLL_CALL_HZ_MIN);
        roll_call(&session->sampler, &flush);
    }
    for (enum profile_kind kind = PROFILE_CPU; kind <= PROFILE_THREADS; kind++) {
        sampler_explain(&session->sampler, kind);
        if (session->failed_hz)
            add_note(kind, session->failure.text);
    }
    jit_names_follow(&session->jit_names, &session->target);
    session->requests.main_module = session->target.main_module;
    requests_end_flush(&session->requests);
}

/* Returns when there is more to do. */
static int64_t work(struct session *session)
{
    const struct demand demand = requests_demand(&session->requests);
    sampler_drain(&session->sampler);
    set_rate(session, &demand, 0);
    const int64_t now_ns = monotonic_ns();
    if (now_ns >= session->next_routine_ns) {
        session->next_routine_ns = now_ns + ROUTINE_NS;
        sampler_settle(&session->sampler);
        if (session->sampler.hz > 0) {
            roster_list(&session->roster);
            jit_names_follow(&session->jit_names, &session->target);
        }
        store_maintain(&session->requests.store, now_ns);
        requests_release_files(&session->requests);
    }
    const int64_t round_ns = rounds_tick(&session->rounds, demand.hz[PROFILE_WALL]);
    flush_due_requests(session, &demand);
    const int64_t due_ns = requests_next_due_ns(&session->requests);
    return MINIMUM(MINIMUM(round_ns, due_ns), session->next_routine_ns);
}

static enum session_state await(const struct session *session, int64_t deadline_ns)
{
    struct epoll_event ready[READY_MAX];
    const int64_t wait_ns = MAXIMUM(deadline_ns - monotonic_ns(), 0);
    const int count = epoll_wait(session->sampler.epoll_fd, ready, READY_MAX,
                                 (int)(ROUND_UP(wait_ns, MILLISECOND_NS) / MILLISECOND_NS));
    enum session_state state = SESSION_ON;
    for (int i = 0; i < count; i++)
        state = MAXIMUM(state, ready[i].data.u32);
    return state;
}

enum session_state session_turn(struct session *session)
{
    lock_take(&session->lock);
    const int64_t next_ns = work(session);
    lock_release(&session->lock);
    return await(session, next_ns);
}

void session_finish(struct session *session, struct profile_request *request)
{
    lock_take(&session->lock);
    const int64_t now_ns = monotonic_ns();
    if (request->state == REQUEST_OPEN && request->due_ns > now_ns)
        request->end_ns = request->due_ns = now_ns;
    work(session);
    lock_release(&session->lock);
}

void session_cut_short(struct session *session, const char *reason)
{
    lock_take(&session->lock);
    requests_cut_short(&session->requests, reason);
    work(session);
    lock_release(&session->lock);
}

static int watch(const struct session *session, int fd, uint32_t events, enum session_state meaning)
{
    struct epoll_event event = {.events = events, .data.u32 = meaning};
    return epoll_ctl(session->sampler.epoll_fd, EPOLL_CTL_ADD, fd, &event) < 0 ? -errno : 0;
}

int session_watch(struct session *session, int fd)
{
    return watch(session, fd, EPOLLIN, SESSION_WOKEN);
}

struct session *session_open(const struct settings *settings, struct reason *why)
{
    struct session *const session = &the_session;
    session->target.collection.settings = settings;
    session->target.collection.sink = (struct sink){add_sample, add_note};
    session->roster = (struct roster){.target = &session->target,
                                      .cpu_count = (int)sysconf(_SC_NPROCESSORS_CONF)};
    session->sampler.target = &session->target;
    session->sampler.roster = &session->roster;
    session->rounds.sampler = &session->sampler;
    session->requests.lock = &session->lock;
    session->requests.settings = settings;
    session->requests.modules = &session->target.modules;
    session->requests.read_counters = read_counters;
    session->requests.finish_snapshot = finish_snapshot;
    session->requests.service.kinds =
        1U << PROFILE_CPU | 1U << PROFILE_WALL | 1U << PROFILE_THREADS;
    session->sampler.epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    int error = session->sampler.epoll_fd < 0 ? -errno : requests_open(&session->requests);
    if (error == 0)
        error = watch(session, session->requests.wake_fd, EPOLLIN | EPOLLET, SESSION_ON);
    if (error < 0)
        explain_errno(why, error, "cannot start");
    return error < 0 ? NULL : session;
}

void session_close(struct session *session)
{
    struct reason unused;
    if (session)
        sampler_set_rate(&session->sampler, 0, &unused);
}

int session_attach(struct session *session, pid_t pid, bool children, struct reason *why)
{
    if (children)
        return explain(why, -ENOTSUP, "descendants cannot be followed");
    int error = target_open(&session->target, pid, why);
    if (error < 0)
        return error;
    error = watch(session, session->target.pidfd, EPOLLIN, SESSION_ENDED);
    if (error < 0)
        return explain_errno(why, error, "cannot start");
    return sampler_set_rate(&session->sampler, session->requests.settings->hz, why);
}

int session_supervise(struct session *session, pid_t pid, int listener,
                      const struct family_key *key, struct reason *why)
{
    (void)key;
    close(listener);
    return session_attach(session, pid, false, why);
}

const struct profile_service *session_service(struct session *session)
{
    return &session->requests.service;
}

pid_t session_pid(const struct session *session)
{
    return session->target.collection.pid;
}

const char *session_name(const struct session *session)
{
    return session->target.name;
}

const struct buffer *session_command_line(const struct session *session)
{
    return &session->target.command_line;
}
