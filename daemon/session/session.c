#include "daemon/session/session.h"

#include "collector/base/explain.h"
#include "collector/gather/remote/remotes.h"
#include "collector/store/requests.h"
#include "collector/store/sites.h"
#include "daemon/session/exports.h"
#include "daemon/session/roots.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/epoll.h>

enum { MAINTAIN_INTERVAL_NS = 500 * MILLISECOND_NS, READY_MAX = 16 };

struct session {
    struct lock lock; /* over all the rest, which the web thread reaches through `requests` */
    int epoll_fd;
    int64_t maintain_ns;
    struct buffer command_line;
    struct modules modules;
    struct sites sites;
    struct gatherer gatherer;
    struct remotes remotes;
    struct requests requests;
    struct exports exports;
    struct roots roots; /* when attached */
    struct {
        void (*changed)(void *context, pid_t pid);
        void *context;
        pid_t pid;
    } leader;
};

static void add_own_time(void *context, struct counters *counters)
{
    (void)context;
    counters->values[COUNTER_PROFILER_NS] = (uint64_t)clock_ns(CLOCK_PROCESS_CPUTIME_ID);
}

static void follow_demand(struct session *session)
{
    const struct demand demand = requests_demand(&session->requests);
    gatherer_set_demand(&session->gatherer, &demand);
}

/* Returns when there is more to do. */
static int64_t work(struct session *session)
{
    struct requests *const requests = &session->requests;
    struct flush flush;
    follow_demand(session);
    int64_t next_ns = remotes_tick(&session->remotes);
    if (requests_begin_flush(requests, monotonic_ns(), &flush)) {
        remotes_flush(&session->remotes, &flush);
        requests_end_flush(requests);
        next_ns = 0;
    }
    requests->main_module = session->remotes.main_module;
    requests_tick(requests, 0);
    const int64_t now_ns = monotonic_ns();
    if (now_ns >= session->maintain_ns) {
        session->maintain_ns = now_ns + MAINTAIN_INTERVAL_NS;
        store_maintain(&requests->store, now_ns);
    }
    requests_update_kinds(requests);
    requests_release_files(requests);
    const int64_t due_ns = requests_next_due_ns(requests);
    return MINIMUM(next_ns, due_ns);
}

static enum session_state await(const struct session *session, int64_t deadline_ns)
{
    struct epoll_event ready[READY_MAX];
    const int64_t wait_ns = MAXIMUM(deadline_ns - monotonic_ns(), 0);
    const int count = epoll_wait(session->epoll_fd, ready, READY_MAX,
                                 (int)(ROUND_UP(wait_ns, MILLISECOND_NS) / MILLISECOND_NS));
    enum session_state state = SESSION_ON;
    for (int i = 0; i < count; i++)
        state = MAXIMUM(state, ready[i].data.u32);
    return state;
}

static void notice_leader(struct session *session)
{
    const struct remote *const leader = session->remotes.leader;
    if (!session->leader.changed || !leader || leader->target.pid == session->leader.pid)
        return;
    session->leader.pid = leader->target.pid;
    session->leader.changed(session->leader.context, session->leader.pid);
}

void session_follow_leader(struct session *session, void (*changed)(void *context, pid_t pid),
                           void *context)
{
    session->leader.changed = changed;
    session->leader.context = context;
    notice_leader(session);
}

enum session_state session_turn(struct session *session)
{
    lock_take_last(&session->lock);
    const int64_t next_ns = work(session);
    const bool ended = remotes_have_ended(&session->remotes);
    lock_release(&session->lock);
    exports_serve(&session->exports);
    notice_leader(session);
    return ended ? SESSION_ENDED : await(session, next_ns);
}

void session_finish(struct session *session, struct profile_request *request)
{
    lock_take(&session->lock);
    work(session);
    const int64_t now_ns = monotonic_ns();
    if (request->state == REQUEST_OPEN && request->due_ns > now_ns)
        request->end_ns = request->due_ns = now_ns;
    work(session);
    lock_release(&session->lock);
}

void session_flush(struct session *session)
{
    lock_take(&session->lock);
    work(session);
    remotes_flush(&session->remotes,
                  &(struct flush){.kinds = ~(1U << PROFILE_THREADS), .time_ns = monotonic_ns()});
    work(session);
    lock_release(&session->lock);
}

void session_cut_short(struct session *session, const char *reason)
{
    lock_take(&session->lock);
    work(session);
    requests_cut_short(&session->requests, reason);
    work(session);
    lock_release(&session->lock);
}

static int watch(const struct session *session, int fd, uint32_t events, enum session_state meaning)
{
    struct epoll_event event = {.events = events, .data.u32 = meaning};
    return epoll_ctl(session->epoll_fd, EPOLL_CTL_ADD, fd, &event) < 0 ? -errno : 0;
}

int session_watch(struct session *session, int fd)
{
    return watch(session, fd, EPOLLIN, SESSION_WOKEN);
}

static int open_parts(struct session *session, const struct settings *settings)
{
    const bool wants_peaks = settings->output[0] && strcmp(settings->profile, "heap") == 0;
    session->gatherer = (struct gatherer){.settings = settings,
                                          .sink = requests_sink(&session->requests, wants_peaks),
                                          .sites = sites_open(&session->sites, &session->modules),
                                          .modules = &session->modules,
                                          .reader = table_reader_get(),
                                          .proc = open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC)};
    session->remotes.gatherer = session->requests.gatherer = &session->gatherer;
    session->exports.remotes = &session->remotes;
    session->exports.requests = &session->requests;
    session->requests.lock = &session->lock;
    session->requests.add_counters = add_own_time;
    session->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    if (session->gatherer.proc < 0 || !session->gatherer.reader || session->epoll_fd < 0)
        return -errno;
    int error = gatherer_open(&session->gatherer);
    if (error == 0)
        error = requests_open(&session->requests);
    if (error == 0)
        error = remotes_open(&session->remotes);
    if (error == 0)
        error = watch(session, session->requests.wake_fd, EPOLLIN | EPOLLET, SESSION_ON);
    return error < 0 ? error : watch(session, session->remotes.epoll_fd, EPOLLIN, SESSION_ON);
}

struct session *session_open(const struct settings *settings, const struct web_module *web,
                             struct reason *why)
{
    if (table_reader_get() && table_reader_support() == TABLES_MISREAD) {
        explain(why, -ENOTSUP, TABLES_MISREAD_TEXT);
        return NULL;
    }
    struct session *const session = pages_allocate(sizeof *session);
    const int error = session ? open_parts(session, settings) : -ENOMEM;
    if (error < 0)
        explain_errno(why, error, "cannot start");
    else
        session->exports.web = web;
    return error < 0 ? NULL : session;
}

void session_close(struct session *session)
{
    if (!session)
        return;
    lock_take(&session->lock);
    remotes_close(&session->remotes);
    /* If the files were left for exit to close, nothing would bound the wait. */
    modules_free(&session->modules);
    lock_release(&session->lock);
}

static void describe_first_process(struct session *session)
{
    const struct remote *const first = remotes_find(&session->remotes, session->remotes.first_pid);
    const struct address_space *const space = &first->target.unwinder.space;
    proc_read(space->proc, &session->command_line, "%s/cmdline", space->directory);
}

int session_attach(struct session *session, pid_t pid, bool children, struct reason *why)
{
    session->requests.service.kinds =
        1U << PROFILE_CPU | 1U << PROFILE_WALL | 1U << PROFILE_THREADS;
    const int error = remotes_attach(&session->remotes, pid, children, why);
    if (error < 0)
        return error;
    describe_first_process(session);
    roots_open(&session->roots, &session->remotes, &session->lock);
    return 0;
}

int session_supervise(struct session *session, pid_t pid, int listener,
                      const struct family_key *key, int library, struct reason *why)
{
    session->requests.rate_hz_max = kernel_tick_hz();
    const int error = remotes_supervise(&session->remotes, pid, listener, key, library, why);
    if (error == 0)
        describe_first_process(session);
    return error;
}

const struct profile_service *session_service(struct session *session)
{
    return &session->requests.service;
}

pid_t session_pid(const struct session *session)
{
    return session->remotes.first_pid;
}

const struct buffer *session_command_line(const struct session *session)
{
    return &session->command_line;
}
