#include "daemon/attach/session.h"

#include "collector/base/clock.h"
#include "collector/base/explain.h"
#include "daemon/attach/roll_call.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

#define ROUTINE_NS (250 * MILLISECOND_NS)

enum { READY_MAX = 16 };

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
    for (int i = 0; i < count; i++)
        if (ready[i].data.u32 != SESSION_ON)
            return ready[i].data.u32;
    return SESSION_ON;
}

enum session_state session_turn(struct session *session, int64_t deadline_ns)
{
    lock_take(&session->lock);
    const int64_t next_ns = work(session);
    lock_release(&session->lock);
    const enum session_state state = await(session, MINIMUM(next_ns, deadline_ns));
    if (state == SESSION_ON)
        return state;
    lock_take(&session->lock);
    requests_cut_short(&session->requests,
                       state == SESSION_TARGET_ENDED ? "the process ended" : "pprofd was stopped");
    work(session);
    lock_release(&session->lock);
    return state;
}

static int watch(const struct session *session, int fd, uint32_t events, enum session_state meaning)
{
    struct epoll_event event = {.events = events, .data.u32 = meaning};
    return epoll_ctl(session->sampler.epoll_fd, EPOLL_CTL_ADD, fd, &event);
}

static sigset_t ending_signals(void)
{
    sigset_t endings;
    sigemptyset(&endings);
    sigaddset(&endings, SIGINT);
    sigaddset(&endings, SIGTERM);
    return endings;
}

void session_catch_signals(void)
{
    const sigset_t endings = ending_signals();
    sigprocmask(SIG_BLOCK, &endings, NULL);
    (void)signal(SIGPIPE, SIG_IGN);
}

static int open_loop(struct session *session)
{
    const sigset_t endings = ending_signals();
    const int error = requests_open(&session->requests);
    if (error < 0)
        return error;
    if ((session->signal_fd = signalfd(-1, &endings, SFD_CLOEXEC)) < 0 ||
        (session->sampler.epoll_fd = epoll_create1(EPOLL_CLOEXEC)) < 0 ||
        watch(session, session->signal_fd, EPOLLIN, SESSION_INTERRUPTED) < 0 ||
        watch(session, session->target.pidfd, EPOLLIN, SESSION_TARGET_ENDED) < 0 ||
        watch(session, session->requests.wake_fd, EPOLLIN | EPOLLET, SESSION_ON) < 0)
        return -errno;
    return 0;
}

struct session *session_open(const struct settings *settings, pid_t pid, struct reason *why)
{
    struct session *const session = &the_session;
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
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
    if (target_open(&session->target, pid, why) < 0)
        return NULL;
    const int error = open_loop(session);
    if (error < 0)
        explain_errno(why, error, "cannot start");
    return error < 0 || sampler_set_rate(&session->sampler, settings->hz, why) < 0 ? NULL : session;
}
