/* Beginning with a process that is already running: whether it may be profiled, and if not, why. */
#include "collector/base/explain.h"
#include "collector/gather/remote/remotes.h"

#include <errno.h>
#include <poll.h>
#include <sys/syscall.h>

enum { FLAG_KERNEL_THREAD = 0x200000 };

/* Returns the id of the thread's process. */
static pid_t find_process(struct gatherer *gatherer, pid_t id, struct reason *why)
{
    struct buffer *const text = &gatherer->text;
    const pid_t group = proc_read_process_id(gatherer->proc, text, id), pid = group ? group : id;
    CLEANUP(close_fd) const int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    if (pidfd < 0 && errno == ENOSYS)
        return explain(why, -ENOSYS,
                       "attaching needs pidfd_open, which this kernel or sandbox lacks, as gVisor "
                       "does: start the program with plain `pprofd run`");
    if (pidfd < 0)
        return errno == ESRCH ? explain(why, -ESRCH, "there is no process %d", id)
                              : explain_errno(why, -errno, "cannot watch process %d", id);
    if (group == 0)
        return events_explain_refusal(pid, why);
    if (poll(&(struct pollfd){.fd = pidfd, .events = POLLIN}, 1, 0) > 0)
        return explain(why, -ESRCH, "process %d has ended", id);
    if (task_read_stat((struct task){gatherer->proc, pid, id}, text, STAT_FLAGS) &
        FLAG_KERNEL_THREAD)
        return explain(why, -EINVAL, "process %d is a kernel thread, with no program to profile",
                       id);
    return pid;
}

int remotes_attach(struct remotes *remotes, pid_t id, bool children, struct reason *why)
{
    const pid_t pid = find_process(remotes->gatherer, id, why);
    if (pid < 0)
        return pid;
    remotes->first_pid = pid;
    remotes->follows_children = children;
    remotes->children.used_ns = -1;
    struct remote *const remote = remotes_add(remotes, pid, NULL, true);
    int error = remote ? unjoined_scan(remote) : -ENOMEM;
    if (error == -EACCES || error == -EPERM)
        return events_explain_refusal(pid, why);
    if (error < 0)
        return explain_errno(why, error, "cannot read the mappings of process %d", id);
    if (remote->target.has_other_word_size)
        return explain(
            why, -ENOEXEC,
            "process %d is a %d-bit program, and needs a pprofd that is built for the same", id,
            BY_WORD_SIZE(32, 64));
    sampler_set_rate(&remotes->sampler, remotes->gatherer->settings->hz);
    error = sampler_follow(&remotes->sampler, remote);
    if (error < 0)
        *why = remote->image.refusal;
    return error;
}
