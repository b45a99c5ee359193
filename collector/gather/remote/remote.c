#include "collector/gather/remote/remote.h"

#include "collector/base/access.h"
#include "collector/gather/remote/remotes.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

enum {
    /* Soon, since its rule cache is cold, and its mappings go if it is killed. */
    FIRST_ROUTINE_NS = 10 * MILLISECOND_NS,
};

bool remote_is_reaped(const struct remote *remote)
{
    return remote->pidfd < 0 ||
           (syscall(SYS_pidfd_send_signal, remote->pidfd, 0, NULL, 0) < 0 && errno == ESRCH);
}

static int64_t read_clock(const struct remote *remote, enum process_clock kind)
{
    return remote->pidfd < 0 ? -1 : clock_ns(process_cpu_clock(remote->target.pid, kind));
}

int64_t remote_cpu_ns(const struct remote *remote)
{
    const int64_t cpu_ns = read_clock(remote, CLOCK_EXACT);
    /* Its id may be another's by now. */
    return remote->life != REMOTE_LIVE && remote_is_reaped(remote) ? -1 : cpu_ns;
}

bool remote_read_times(struct target *target, struct cpu_times *times)
{
    struct remote *const remote = remote_of(target);
    *times = (struct cpu_times){.exact_ns = remote_cpu_ns(remote)};
    if (times->exact_ns >= 0) {
        remote->allowance.kernel_ns = MAXIMUM(remote->allowance.kernel_ns, times->exact_ns);
        remote->clock_read_ns = monotonic_ns();
    }
    if (target->balance.user_only) {
        times->user_ticked_ns = read_clock(remote, CLOCK_USER_TICKS);
        times->ticked_ns = read_clock(remote, CLOCK_TICKS);
    }
    return times->exact_ns >= 0 && times->ticked_ns >= 0;
}

/* Only its own process may read a thread's clock. The figure in /proc can stand still through a
 * short run, so the number of runs is added to it. */
int64_t remote_thread_cpu_ns(struct target *target, pid_t tid)
{
    const struct task task = target_task(target, tid);
    struct buffer *const text = &target->gatherer->text;
    struct task_times times;
    if (remote_of(target)->pidfd < 0)
        return -1;
    if (task_read_times(task, &times) == 0 && times.turns > 0)
        return times.cpu_ns + times.turns;
    /* A kernel may be built without those figures. */
    if (task_is_runnable(task, text) < 0)
        return -1;
    const uint64_t ticks =
        proc_stat_field(text->data, STAT_USER_TIME) + proc_stat_field(text->data, STAT_SYSTEM_TIME);
    struct task_switches switches = {0};
    task_read_switches(task, text, &switches);
    return proc_ticks_ns(ticks) + switches.voluntary + switches.preempted;
}

static bool has_memory(struct target *target, pid_t tid)
{
    return task_read_stat(target_task(target, tid), &target->gatherer->text, STAT_VIRTUAL_SIZE) > 0;
}

/* A main thread may end before the others, and then tells nothing of the process. It lets go of the
 * memory some time before its state shows it. */
static void choose_live_thread(struct target *target)
{
    struct address_space *const space = &target->unwinder.space;
    CLEANUP(buffer_free) struct buffer ids = {0};
    if (!has_memory(target, space->pid))
        task_list(target_task(target, 0), &ids);
    for (size_t i = 0; i < BUFFER_COUNT(&ids, pid_t); i++)
        if (has_memory(target, ((const pid_t *)ids.data)[i])) {
            space->pid = ((const pid_t *)ids.data)[i];
            break;
        }
    (void)snprintf(space->directory, sizeof space->directory, "%d", space->pid);
    space->memory.tid = space->memory.fd < 0 ? space->pid : 0;
}

/* The kernel gives the paths of mappings from our own root where it can, even after chroot. */
static void open_root(struct address_space *space)
{
    char path[48];
    struct stat ours, theirs;
    (void)snprintf(path, sizeof path, "%s/ns/mnt", space->directory);
    if (access_stat(space->proc, path, &theirs, 0) < 0)
        return;
    close_fd(&space->root);
    space->root = AT_FDCWD;
    if (access_stat(space->proc, "self/ns/mnt", &ours, 0) == 0 && ours.st_ino == theirs.st_ino)
        return;
    (void)snprintf(path, sizeof path, "%s/root", space->directory);
    const int root = access_open(space->proc, path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    space->root = root < 0 ? AT_FDCWD : root;
}

void remote_locate(struct remote *remote)
{
    choose_live_thread(&remote->target);
    open_root(&remote->target.unwinder.space);
}

/* All but what belongs to the process, and not to its program. */
__attribute__((noinline)) static void clear_target(struct target *target)
{
    const struct target before = {.pid = target->pid,
                                  .inner_pid = target->inner_pid,
                                  .has_inner_ids = target->has_inner_ids,
                                  .balance = target->balance,
                                  .timers.was_off = target->timers.was_off};
    *target = before;
}

int remote_begin_image(struct remote *remote, struct shared_channel *shared)
{
    struct target *const target = &remote->target;
    struct remote_image *const image = &remote->image;
    /* A new one is zeroed already, and most of its pages need never be touched. */
    if (image->began_ns != 0)
        clear_target(target);
    *image = (struct remote_image){.mode = shared ? REMOTE_JOINED : REMOTE_WAITING,
                                   .began_ns = monotonic_ns(),
                                   .began_cpu_ns = shared ? 0 : remote_cpu_ns(remote),
                                   .rules = pages_allocate(sizeof *image->rules),
                                   .shared = shared,
                                   .needs_scan = true};
    target->operations = shared ? &joined_operations : &unjoined_operations;
    target->gatherer = remote->remotes->gatherer;
    target->channel = shared ? &shared->channel : NULL;

    struct address_space *const space = &target->unwinder.space;
    space->root = AT_FDCWD;
    space->pid = target->pid;
    space->maps = -1;
    space->memory = (struct process_memory){.tid = target->pid, .fd = -1};
    target->unwinder.file_rules = &remote->remotes->file_rules;
    space->rules.cache = image->rules;
    space->rules.mirror = shared ? &shared->channel.rules : NULL;
    (void)snprintf(space->directory, sizeof space->directory, "%d", target->pid);
    const int error =
        image->rules
            ? target_open(target, shared ? &shared->channel.generation : NULL, FIRST_ROUTINE_NS)
            : -ENOMEM;
    if (error < 0)
        remote_free_image(remote);
    return error;
}

void remote_end_image(struct remote *remote)
{
    struct target *const target = &remote->target;
    struct address_space *const space = &target->unwinder.space;
    const int64_t now_ns = monotonic_ns();
    target_flush(target, &(struct flush){.kinds = ~(1U << PROFILE_THREADS), .time_ns = now_ns});
    FOR_EACH_TARGET_THREAD (thread, &target->threads)
        target_remove_thread(target, thread, now_ns);
    if (target->gatherer->sink.end_program)
        target->gatherer->sink.end_program(target->gatherer->sink.context, target->pid);
    remotes_notice_main_module(remote->remotes, remote);
    errand_event_close(&remote->image.errand_event, target);
    target_stop(target);
    close_fd(&space->maps);
    close_fd(&space->memory.fd);
    close_fd(&space->root);
    space->maps = space->memory.fd = -1;
    space->memory.tid = 0;
    space->root = AT_FDCWD;
}

void remote_free_image(struct remote *remote)
{
    struct remote_image *const image = &remote->image;
    target_free(&remote->target);
    pages_free(image->rules, sizeof *image->rules);
    if (image->shared)
        munmap(image->shared, sizeof *image->shared);
    image->rules = NULL;
    image->shared = NULL;
    remote->target.channel = NULL;
}

void remote_inherit(struct remote *remote, struct remote *parent, uint32_t generation)
{
    struct address_space *const space = &remote->target.unwinder.space;
    const struct address_space *const theirs = &parent->target.unwinder.space;
    const int root = theirs->root >= 0 ? fcntl(theirs->root, F_DUPFD_CLOEXEC, 0) : -1;
    space->root = root >= 0 ? root : AT_FDCWD;
    address_space_inherit(space, theirs, generation);
    runtimes_inherit(&remote->target.runtimes, &parent->target.runtimes);
    heap_inherit(&remote->target, &parent->target);
    remote->target.main_root = parent->target.main_root;
    memcpy(remote->target.root_frames, parent->target.root_frames,
           sizeof remote->target.root_frames);
}
