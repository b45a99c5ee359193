/* What a gatherer in a pprofd process does at each turn. */
#include "collector/gather/remote/remotes.h"

#include "collector/base/access.h"
#include "collector/base/explain.h"
#include "collector/gather/remote/doorbell_threads.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

enum {
    ROUTINE_NS = 500 * MILLISECOND_NS,
    READY_MAX = 256,
    RECOUNTS_MAX = 4,
    DUMP_HZ_MIN = 100,
};

#define TURNED_AWAY_MEMORY_NS (60 * SECOND_NS)

int remotes_open(struct remotes *remotes)
{
    remotes->ring_fd = remotes->joins.listener = -1;
    remotes->cpu_count = (int)sysconf(_SC_NPROCESSORS_CONF);
    allowance_pool_open(&remotes->pool, remotes->cpu_count, reaped_recount, remotes);
    remotes->sampler.remotes = remotes;
    children_open(remotes);
    remotes->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    return remotes->epoll_fd < 0 ? -errno : 0;
}

void remotes_close(struct remotes *remotes)
{
    sampler_set_rate(&remotes->sampler, 0);
    joins_close(&remotes->joins);
    FOR_EACH_REMOTE (remote, &remotes->gatherer->targets)
        remotes_retire(remotes, remote);
    remotes_clear_up(remotes, true);
    descendants_close(&remotes->descendants);
    close_fd(&remotes->epoll_fd);
}

int remotes_supervise(struct remotes *remotes, pid_t pid, int listener,
                      const struct family_key *key, int library, struct reason *why)
{
    remotes->first_pid = pid;
    remotes->follows_children = remotes->takes_joins = true;
    remotes->joins =
        (struct joins){.key = *key, .listener = listener, .proc = remotes->gatherer->proc};
    descendants_open(&remotes->descendants, pid, key);
    remotes->ring_fd = doorbell_threads_start(library, key);
    int error =
        remotes->ring_fd < 0 ? remotes->ring_fd : joins_open(&remotes->joins, remotes->epoll_fd);
    if (error == 0 && epoll_ctl(remotes->epoll_fd, EPOLL_CTL_ADD, remotes->ring_fd,
                                &(struct epoll_event){.events = EPOLLIN}) < 0)
        error = -errno;
    family_balance_open(&remotes->gatherer->family, 0);
    if (error == 0 && !remotes_add(remotes, pid, NULL, true))
        error = -ENOMEM;
    return error < 0 ? explain_errno(why, error, "cannot start") : 0;
}

/* A child knows its parent's number, and could pose as the parent to pass its code to a sibling. So
 * the parent must be root or of the same user. */
static struct remote *find_parent(struct remotes *remotes, const struct join *join)
{
    const uint64_t number = join->hello.parent_image;
    struct target_list *const lists[] = {&remotes->gatherer->targets, &remotes->gatherer->ended};
    for (size_t i = 0; number != 0 && i < COUNT_OF(lists); i++)
        FOR_EACH_REMOTE (remote, lists[i])
            if (remote->image.shared && remote->image.number == number &&
                (remote->image.user == 0 || remote->image.user == join->user))
                return remote;
    return NULL;
}

/* The child's own copy of its parent's rules may be of code that we never saw go. */
static void disinherit_rules(struct remote *remote)
{
    rule_cache_forget(&remote->target.unwinder.space.rules, 0, 0);
}

static void inherit(struct remote *remote, struct remote *parent, const struct hello *hello)
{
    struct target *const target = &parent->target;
    if (parent->life <= REMOTE_ENDING) {
        target->operations->drain(target);
        target->operations->refresh_code(target);
    }
    remote->image.parent_pid = target->pid;
    fork_pace_add(&target->forks, monotonic_ns());
    /* Unless the parent has loaded a library since, the child needs no scan of its own. */
    const uint32_t known = target->unwinder.space.generation;
    if (known + 1 != hello->generation)
        disinherit_rules(remote);
    remote_inherit(remote, parent,
                   known + 1 == hello->generation ? hello->generation
                                                  : MINIMUM(known, hello->generation - 1));
}

static void take_join(void *context, const struct join *join)
{
    struct remotes *const remotes = context;
    CLEANUP(close_fd) int maps = join->maps;
    CLEANUP(close_fd) int memory = join->memory;
    struct remote *remote = remotes_find(remotes, join->pid);
    if (remote && remote->life > REMOTE_ENDING) {
        /* It had passed its connection on to another process. */
        pages_free(join->shared, sizeof *join->shared);
        return;
    }
    if (remote ? !remotes_replace_image(remotes, remote, join->shared)
               : !(remote = remotes_add(remotes, join->pid, join->shared, false)))
        return;
    struct address_space *const space = &remote->target.unwinder.space;
    remote->target.channel->wants_goodbye = allowance_pool_is_low(&remotes->pool);
    space->maps = take_fd(&maps);
    if (memory >= 0)
        space->memory = (struct process_memory){.fd = take_fd(&memory)};
    struct remote *const parent = find_parent(remotes, join);
    remote->image.user = join->user;
    remote->image.number = join->hello.image;
    remote->image.parent_number = join->hello.parent_image;
    if (parent && parent != remote)
        inherit(remote, parent, &join->hello);
    else if (join->hello.parent_image != 0)
        disinherit_rules(remote);
    remotes->gatherer->counters.values[COUNTER_MEMBERS_JOINED] += join->pid != remotes->first_pid;
}

static void notice_ends(struct remotes *remotes)
{
    struct epoll_event ready[READY_MAX];
    const int count = epoll_wait(remotes->epoll_fd, ready, READY_MAX, 0);
    for (int i = 0; i < count; i++) {
        struct remote *const remote = ready[i].data.ptr;
        if (remote && remote->life == REMOTE_LIVE)
            remote->life = REMOTE_ENDING;
    }
}

/* A process sends all that it has before it ends. So one is retired only if it was known to have
 * ended before its joins and its records were read. */
static void take_news(struct remotes *remotes)
{
    eventfd_t rings;
    notice_ends(remotes);
    FOR_EACH_REMOTE (remote, &remotes->gatherer->targets)
        remote->is_due_to_retire = remote->life == REMOTE_ENDING;
    sampler_drain(&remotes->sampler);
    if (remotes->takes_joins) {
        eventfd_read(remotes->ring_fd, &rings);
        joins_take(&remotes->joins, take_join, remotes);
        remotes->gatherer->counters.values[COUNTER_MEMBERS_REFUSED] = remotes->joins.refused;
    }
    FOR_EACH_REMOTE (remote, &remotes->gatherer->targets)
        if (remote->life == REMOTE_LIVE && remote->image.mode == REMOTE_JOINED)
            joined_answer(remote);
    bool any_retired = false;
    FOR_EACH_REMOTE (remote, &remotes->gatherer->targets) {
        any_retired |= remote->is_due_to_retire;
        if (remote->is_due_to_retire)
            remotes_retire(remotes, remote);
        else if (remote->life == REMOTE_LIVE && remote->image.is_gone)
            remotes_replace_image(remotes, remote, NULL);
    }
    if (any_retired)
        remotes_clear_up(remotes, false);
}

static int wanted_hz(const struct remotes *remotes)
{
    const struct demand *const demand = &remotes->gatherer->demand;
    return MAXIMUM(demand->hz[PROFILE_CPU], demand->hz[PROFILE_WALL]);
}

static void notice_main_module(struct remotes *remotes)
{
    struct remote *const first = remotes_find(remotes, remotes->first_pid);
    if (!first || first->life > REMOTE_ENDING)
        return;
    /* A follower's news names the program, even if it has given no sample. */
    if (remotes->gatherer->demand.history == HISTORY_FOLLOWED &&
        first->image.mode == REMOTE_JOINED && first->target.unwinder.space.scanned_ns == 0)
        first->target.operations->refresh_code(&first->target);
    remotes_notice_main_module(remotes, first);
}

static void maintain_family(struct remotes *remotes)
{
    allowance_pool_maintain(&remotes->pool);
    doorbell_threads_recall();
}

int64_t remotes_tick(struct remotes *remotes)
{
    const int64_t now_ns = remotes->gatherer->now_ns = monotonic_ns();
    remotes->gatherer->turn_began_ns = now_ns;
    sampler_set_rate(&remotes->sampler, wanted_hz(remotes));
    take_news(remotes);
    if (now_ns >= remotes->routine_ns) {
        remotes->routine_ns = now_ns - now_ns % ROUTINE_NS + ROUTINE_NS;
        children_account(remotes);
        sampler_close_unused(&remotes->sampler);
        if (remotes->takes_joins)
            maintain_family(remotes);
    } else {
        children_tick(remotes, now_ns);
    }
    int64_t next_ns = gatherer_tick(remotes->gatherer);
    notice_main_module(remotes);
    next_ns = MINIMUM(next_ns, remotes->routine_ns);
    next_ns = MINIMUM(next_ns, children_due_ns(remotes));
    FOR_EACH_REMOTE (remote, &remotes->gatherer->targets)
        if (remote->life == REMOTE_ENDING)
            next_ns = now_ns;
    return next_ns;
}

static void explain_absent(struct remotes *remotes, enum profile_kind kind)
{
    const struct sink *const sink = &remotes->gatherer->sink;
    if (remotes->turned_away_ns != 0 &&
        monotonic_ns() - remotes->turned_away_ns < TURNED_AWAY_MEMORY_NS)
        sink_note(sink, kind,
                  "some processes are missing: pprofd follows at most %d, and needs three "
                  "descriptors for each (see `ulimit -n`)",
                  REMOTES_MAX);
    if (access_has_timed_out())
        sink_note(sink, kind,
                  "some names or stacks may be missing: a file system or a process's memory did "
                  "not answer in time");
    if (remotes->joins.other_version)
        sink_note(sink, kind,
                  "some processes loaded the library of another release, and are sampled by perf "
                  "events if at all: restart pprofd");
}

void remotes_flush(struct remotes *remotes, const struct flush *flush)
{
    remotes->gatherer->now_ns = flush->time_ns;
    /* The stacks of the threads that are awake come from samples. */
    if (flush_wants(flush, PROFILE_THREADS))
        sampler_set_rate(&remotes->sampler, MAXIMUM(remotes->sampler.hz, (int)DUMP_HZ_MIN));
    children_account(remotes);
    /* A child that was reaped at that very moment has spoiled the count. */
    for (int i = 0;
         i < RECOUNTS_MAX && remotes->reaped_may_differ && remotes->gatherer->family.open; i++) {
        take_news(remotes);
        remotes->gatherer->now_ns = flush->time_ns;
        children_account(remotes);
    }
    gatherer_flush(remotes->gatherer, flush);
    remotes->gatherer->now_ns = flush->time_ns;
    if (remotes->follows_children && flush_wants(flush, PROFILE_CPU))
        remotes->reaped_may_differ = !reaped_check(remotes);
    remotes->gatherer->now_ns = monotonic_ns();
    notice_main_module(remotes);
    for (enum profile_kind kind = 0; kind < PROFILE_KIND_COUNT; kind++)
        if (flush_wants(flush, kind))
            explain_absent(remotes, kind);
}
