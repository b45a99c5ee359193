/* A process with no channel: one that was attached to, or whose program cannot load the library.
 * Its CPU samples, and the news of its threads and code, come from perf/sampler.c. */
#include "collector/base/access.h"
#include "collector/gather/remote/join_forecast.h"
#include "collector/gather/remote/remotes.h"

#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

enum {
    UNJOINED_THREADS_MAX = 65000,
    WAITING_INTERVAL_NS = 4 * MILLISECOND_NS,
    WAITING_SLOWDOWN = 16, /* the interval is at least this part of the wait so far */
    UNRECORDED_SCAN_INTERVAL_NS = 250 * MILLISECOND_NS,
    PRUNE_INTERVAL_NS = SECOND_NS,
    PRUNE_TIME_DIVISOR = 1000,
};

static bool has_other_word_size(const struct address_space *space)
{
    char path[48];
    unsigned char identity[EI_NIDENT];
    (void)snprintf(path, sizeof path, "%s/exe", space->directory);
    CLEANUP(access_close) const int fd = file_open(space->proc, path);
    return fd >= 0 && access_read_file(fd, identity, sizeof identity, 0) == sizeof identity &&
           memcmp(identity, ELFMAG, SELFMAG) == 0 && identity[EI_CLASS] != ARCH_ELF_CLASS;
}

void unjoined_explain_word_size(struct target *target, enum profile_kind kind)
{
    target_note(target, kind,
                "the time of %d-bit programs is [unsampled]: they need a pprofd that is built for "
                "the same",
                BY_WORD_SIZE(32, 64));
}

void unjoined_open_memory(struct remote *remote)
{
    struct address_space *const space = &remote->target.unwinder.space;
    char path[48];
    (void)snprintf(path, sizeof path, "%s/mem", space->directory);
    close_fd(&space->memory.fd);
    space->memory.fd = access_open(space->proc, path, O_RDONLY | O_CLOEXEC);
    space->memory.tid = space->memory.fd < 0 ? space->pid : 0;
    remote->target.has_other_word_size = has_other_word_size(space);
}

void unjoined_read_start(struct remote *remote)
{
    struct target *const target = &remote->target;
    const struct address_space *const space = &target->unwinder.space;
    struct buffer *const text = &target->gatherer->text;
    if (proc_read(space->proc, text, "%s/auxv", space->directory) < 0)
        return;
    for (size_t i = 0; i < BUFFER_COUNT(text, ElfW(auxv_t)); i++)
        if (((const ElfW(auxv_t) *)text->data)[i].a_type == AT_ENTRY)
            remote->image.entry = ((const ElfW(auxv_t) *)text->data)[i].a_un.a_val;
    const uint64_t root = task_read_stat(target_task(target, space->pid), text, STAT_START_STACK);
    target->main_root = root ? root : target->main_root;
}

int unjoined_scan(struct remote *remote)
{
    struct address_space *const space = &remote->target.unwinder.space;
    remote->image.needs_scan = false;
    /* Once it has ended, what was known last must do. */
    if (remote->life != REMOTE_LIVE)
        return -ESRCH;
    remote_locate(remote);
    unjoined_open_memory(remote);
    const int error = address_space_scan(space, space->generation + 1);
    unjoined_read_start(remote);
    return error;
}

static bool has_events(const struct remote *remote)
{
    return remote->image.mode == REMOTE_SAMPLED && remote->remotes->sampler.hz > 0;
}

static void refresh_code(struct target *target)
{
    struct remote *const remote = remote_of(target);
    if (remote->image.needs_scan ||
        (!has_events(remote) &&
         monotonic_ns() - target->unwinder.space.scanned_ns > UNRECORDED_SCAN_INTERVAL_NS))
        unjoined_scan(remote);
}

static void drain(struct target *target)
{
    sampler_drain(&remote_of(target)->remotes->sampler);
}

static bool lacks_system_time(const struct remote *remote)
{
    return remote->image.mode == REMOTE_SAMPLED && remote->remotes->sampler.events.user_only;
}

static const char *reason_for_shortfall(const struct remote *remote)
{
    return lacks_system_time(remote) && !remote->target.balance.user_only ? "[system time]" : NULL;
}

void unjoined_check_balance(struct remote *remote, enum marker marker)
{
    const int hz = remote->remotes->sampler.hz;
    struct cpu_times times;
    const bool has_times = remote_read_times(&remote->target, &times);
    if (marker != MARKER_LOST)
        drain(&remote->target);
    if (!has_times)
        return;
    const struct target_thread *const main =
        thread_table_find(&remote->target.threads, remote->target.pid);
    remote->target.kernel_stacks.are_refused =
        remote->target.gatherer->demand.kernel &&
        (remote->image.mode == REMOTE_REFUSED || lacks_system_time(remote));
    const struct cpu_margin margin = {
        .period_ns = hz > 0 ? SECOND_NS / hz : 0,
        .certain = marker == MARKER_LOST || remote->image.mode == REMOTE_REFUSED ||
                   (remote->life != REMOTE_LIVE && !remote->target.balance.user_only),
        .marker = marker,
        .reason = marker == MARKER_LOST ? NULL : reason_for_shortfall(remote),
        .unprofiled = remote->image.mode != REMOTE_REFUSED ? NULL
                      : main                               ? main->name
                                                           : "?"};
    cpu_balance_check(&remote->target, &times, &margin);
}

/* The kernel records what is mapped, but not what is unmapped. */
static void prune_code(struct remote *remote, int64_t now_ns)
{
    struct address_space *const space = &remote->target.unwinder.space;
    if (space->scanned_ns == 0 || remote->image.needs_scan ||
        now_ns - space->scanned_ns < PRUNE_INTERVAL_NS + space->scan_cost_ns * PRUNE_TIME_DIVISOR)
        return;
    remote_locate(remote);
    address_space_prune(space);
}

static int64_t tick(struct target *target, bool routine)
{
    struct remote *const remote = remote_of(target);
    const struct remote_image *const image = &remote->image;
    const int64_t now_ns = target->gatherer->now_ns;
    if (image->mode == REMOTE_WAITING) {
        const int64_t waited_ns = now_ns - image->began_ns;
        /* Nothing else would tell of its children. */
        children_expect(remote->remotes);
        if (join_is_expected(remote, waited_ns))
            return now_ns + MAXIMUM(waited_ns / WAITING_SLOWDOWN, WAITING_INTERVAL_NS);
        sampler_follow(&remote->remotes->sampler, remote);
        return NO_DEADLINE;
    }
    if (routine)
        unjoined_check_balance(remote, MARKER_UNSAMPLED);
    if (routine && has_events(remote))
        prune_code(remote, now_ns);
    return NO_DEADLINE;
}

static bool is_readable(const struct target *target)
{
    char byte;
    return process_read(target->unwinder.space.memory, target->main_root, &byte, 1) > 0 ||
           errno != EPERM;
}

static void explain_gaps(struct remote *remote, enum profile_kind kind)
{
    struct target *const target = &remote->target;
    const struct sampler *const sampler = &remote->remotes->sampler;
    if (remote->image.mode == REMOTE_REFUSED && remote->remotes->takes_joins)
        target_note(target, kind,
                    "the running time of processes without the library is [unsampled]: %s",
                    remote->image.refusal.text);
    else if (remote->image.mode == REMOTE_REFUSED)
        target_note(target, kind, "%s", remote->image.refusal.text);
    if (target->has_other_word_size)
        unjoined_explain_word_size(target, kind);
    if (lacks_system_time(remote) && kind != PROFILE_THREADS)
        target_note(target, kind,
                    "system time is %s: sampling it needs root, CAP_PERFMON or "
                    "kernel.perf_event_paranoid at most 1",
                    kind == PROFILE_CPU && target->balance.user_only ? "left out" : "[unsampled]");
    if (target->late_tracer)
        target_note(
            target, kind,
            "the %s frames of a running thread are read just after its sample, so a native "
            "function may appear under the wrong one; they are missing where it had stopped "
            "by then, or pprofd was kept waiting. `pprofd run` reads them exactly",
            target->late_tracer);
    if (target->unsampled_threads > 0)
        target_note(target, kind,
                    "the running time of the %u least busy threads is [unsampled]: each takes a "
                    "descriptor for every CPU, and there are %zu to spare (see `ulimit -n`)",
                    target->unsampled_threads, sampler->events.fds_max);
    if (remote->image.mode == REMOTE_SAMPLED && remote->life == REMOTE_LIVE &&
        !target->has_other_word_size && !is_readable(target))
        target_note(target, kind,
                    "the memory of process %d cannot be read, so %s: run pprofd as root, or set "
                    "kernel.yama.ptrace_scope to 0",
                    target->pid,
                    kind == PROFILE_CPU ? "stacks through a deleted library fall short"
                                        : "sleeping threads are [unsampled]");
}

static void flush_samples(struct target *target, const struct flush *flush)
{
    struct remote *const remote = remote_of(target);
    /* A program that has joined, or yet may, accounts for its own time. */
    if (remote->image.is_gone ||
        (remote->image.mode == REMOTE_WAITING && remote->life == REMOTE_LIVE))
        drain(target);
    else
        unjoined_check_balance(remote, MARKER_UNSAMPLED);
    if (remote->image.is_gone)
        return;
    for (enum profile_kind kind = PROFILE_CPU; kind <= PROFILE_THREADS; kind++)
        if (flush_wants(flush, kind))
            explain_gaps(remote, kind);
    for (enum profile_kind kind = PROFILE_THREADCREATE; kind < PROFILE_KIND_COUNT; kind++)
        if (flush_wants(flush, kind) && remote->image.mode != REMOTE_WAITING)
            target_note(target, kind,
                        "processes without the library, such as static programs, are left out");
}

/* Its next sample is the answer. */
static int request_stack(struct target *target, struct target_thread *thread, enum urgency urgency)
{
    (void)urgency;
    thread->stack_wanted = has_events(remote_of(target));
    return thread->stack_wanted ? 0 : NO_REQUEST;
}

/* A sample that nobody waits for any more is passed over. */
static void end_request(struct target *target, uint16_t slot, int request, bool withdrawn)
{
    (void)target, (void)slot, (void)request, (void)withdrawn;
}

static void weigh_system_time(struct target *target, struct target_thread *thread)
{
    if (!lacks_system_time(remote_of(target)))
        return;
    const int64_t system_ns = proc_ticks_ns(task_read_stat(
        target_task(target, thread->tid), &target->gatherer->text, STAT_SYSTEM_TIME));
    struct saved_stack *const stack = thread->account.open && system_ns > thread->system_ns
                                          ? saved_stack_unsampled(target, 0, 0)
                                          : NULL;
    if (stack) {
        stack->state = STATE_RUNNING; /* so that it shares the running time with the samples */
        account_set_running(target, &thread->account, stack, system_ns - thread->system_ns);
    }
    thread->system_ns = system_ns;
}

const struct target_operations unjoined_operations = {
    .threads_max = UNJOINED_THREADS_MAX,
    .wall_round_ns = REMOTE_WALL_ROUND_NS,
    .thread_cpu_ns = remote_thread_cpu_ns,
    .read_times = remote_read_times,
    .refresh_code = refresh_code,
    .drain = drain,
    .tick = tick,
    .flush = flush_samples,
    .weigh_unsampled = weigh_system_time,
    .request_stack = request_stack,
    .end_request = end_request,
};
