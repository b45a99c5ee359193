/* How processes enter and leave struct remotes. */
#include "collector/gather/remote/remotes.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/syscall.h>

enum {
    SPARE_FDS = 64,                /* left for scrapers and files */
    KEPT_FOR_NAMES = 16,           /* ended processes whose generated code may be named late */
    KEPT_FOR_HEIRS_NS = SECOND_NS, /* until a daemon's child has joined, and taken over its heap */
};

static struct remote **chain_of(struct remotes *remotes, pid_t pid)
{
    return &remotes->chains[(uint32_t)pid % REMOTE_CHAINS];
}

struct remote *remotes_find(const struct remotes *remotes, pid_t pid)
{
    struct remote *remote = remotes->chains[(uint32_t)pid % REMOTE_CHAINS];
    while (remote && remote->target.pid != pid)
        remote = remote->next;
    return remote;
}

static void unchain(struct remotes *remotes, struct remote *remote)
{
    struct remote **link = chain_of(remotes, remote->target.pid);
    while (*link != remote)
        link = &(*link)->next;
    *link = remote->next;
    close_fd(&remote->pidfd);
    remote->pidfd = -1;
}

static void discard(struct remotes *remotes, struct remote *remote)
{
    remote_free_image(remote);
    pages_free(remote, sizeof *remote);
    remotes->count--;
}

static bool outranks(const struct remote *one, const struct remote *other)
{
    const bool has_joined = one->image.mode == REMOTE_JOINED;
    return has_joined != (other->image.mode == REMOTE_JOINED) ? has_joined
                                                              : one->found_ns < other->found_ns;
}

/* For one that has just left the gatherer's targets. */
static void count_out(struct remotes *remotes, const struct remote *gone)
{
    remotes->live_count--;
    if (remotes->leader != gone)
        return;
    remotes->leader = NULL;
    remotes->leader_since_ns = monotonic_ns();
    FOR_EACH_REMOTE (remote, &remotes->gatherer->targets)
        if (!remotes->leader || outranks(remote, remotes->leader))
            remotes->leader = remote;
}

/* For one that is in neither of the gatherer's lists. */
static void turn_away(struct remotes *remotes, struct remote *remote)
{
    unchain(remotes, remote);
    count_out(remotes, remote);
    discard(remotes, remote);
    remotes->turned_away_ns = monotonic_ns();
}

/* False if there is no descriptor to spare. */
static bool watch_for_end(struct remotes *remotes, struct remote *remote)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    remote->pidfd = (int)syscall(SYS_pidfd_open, remote->target.pid, 0);
    if (remote->pidfd < 0) {
        remote->life = REMOTE_ENDING;
        return errno == ESRCH || errno == EINVAL || errno == ENOENT;
    }
    struct epoll_event event = {.events = EPOLLIN | EPOLLONESHOT, .data.ptr = remote};
    return (remotes->count == 1 || (rlim_t)remote->pidfd + SPARE_FDS < limit.rlim_cur) &&
           epoll_ctl(remotes->epoll_fd, EPOLL_CTL_ADD, remote->pidfd, &event) == 0;
}

static void open_balance(struct remotes *remotes, struct remote *remote, bool elder)
{
    struct target *const target = &remote->target;
    struct cpu_times times;
    target->balance.user_only = remotes->user_only;
    cpu_balance_open(&target->balance, elder && remote_read_times(target, &times) ? &times : NULL,
                     remotes->user_only);
    if (elder)
        reaped_meet_elder(remotes, remote);
}

struct remote *remotes_add(struct remotes *remotes, pid_t pid, struct shared_channel *shared,
                           bool elder)
{
    struct remote *const remote =
        remotes->count < REMOTES_MAX ? pages_allocate(sizeof *remote) : NULL;
    if (!remote) {
        pages_free(shared, sizeof *shared);
        remotes->turned_away_ns = monotonic_ns();
        return NULL;
    }
    struct target *const target = &remote->target;
    remote->remotes = remotes;
    remote->found_ns = monotonic_ns();
    remote->image.shared = shared;
    remote->next = *chain_of(remotes, pid);
    *chain_of(remotes, pid) = remote;
    remotes->count++;
    remotes->live_count++;
    target->pid = pid;
    target->inner_pid = task_read_inner_id((struct task){remotes->gatherer->proc, pid, pid},
                                           &remotes->gatherer->text);
    target->has_inner_ids = target->inner_pid != pid;
    if (!watch_for_end(remotes, remote) || remote_begin_image(remote, shared) < 0) {
        turn_away(remotes, remote);
        return NULL;
    }
    open_balance(remotes, remote, elder);
    if (!remotes->leader)
        remotes->leader = remote;
    return remote;
}

bool remotes_replace_image(struct remotes *remotes, struct remote *remote,
                           struct shared_channel *shared)
{
    remote->image.is_gone = true;
    remote_end_image(remote);
    remote_free_image(remote);
    if (remote_begin_image(remote, shared) == 0)
        return true;
    turn_away(remotes, remote);
    return false;
}

void remotes_retire(struct remotes *remotes, struct remote *remote)
{
    remote_end_image(remote);
    remote->life = REMOTE_ZOMBIE;
    remote->ended_ns = monotonic_ns();
    if (!heap_is_on(&remote->target) && !runtimes_have_code_names(&remote->target.runtimes))
        remote_free_image(remote);
    TAILQ_INSERT_HEAD(&remotes->gatherer->ended, &remote->target, link);
    count_out(remotes, remote);
    remotes->reaped_may_differ = true;
}

void remotes_clear_up(struct remotes *remotes, bool everything)
{
    const int64_t now_ns = monotonic_ns();
    int with_names = 0;
    FOR_EACH_REMOTE (remote, &remotes->gatherer->ended) {
        if (remote->life == REMOTE_ZOMBIE && (everything || remote_is_reaped(remote))) {
            remote->life = REMOTE_REAPED;
            remotes->reaped_may_differ = true;
            reaped_add(remotes, remote);
            unchain(remotes, remote);
        }
        const bool has_names =
            runtimes_have_code_names(&remote->target.runtimes) && with_names++ < KEPT_FOR_NAMES;
        const bool has_heap =
            heap_is_on(&remote->target) && now_ns - remote->ended_ns < KEPT_FOR_HEIRS_NS;
        if (!everything && (has_names || has_heap))
            continue;
        remote_free_image(remote);
        if (remote->life == REMOTE_REAPED) {
            TAILQ_REMOVE(&remotes->gatherer->ended, &remote->target, link);
            discard(remotes, remote);
        }
    }
}

void remotes_notice_main_module(struct remotes *remotes, const struct remote *remote)
{
    const struct address_space *const space = &remote->target.unwinder.space;
    const struct placement *const main =
        remote->target.pid == remotes->first_pid
            ? address_space_find(space, remote->image.entry, space->generation)
            : NULL;
    if (!main || main->module == remotes->main_module)
        return;
    modules_unpin(space->modules, remotes->main_module);
    modules_pin(space->modules, remotes->main_module = main->module);
}
