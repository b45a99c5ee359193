#include "collector/embedded/agent.h"

#include "collector/base/raw_syscall.h"

#include <errno.h>
#include <sys/epoll.h>

struct agent agent;

int agent_watch(int fd, int operation, uint32_t events, uint32_t about)
{
    struct epoll_event event = {.events = events, .data.u32 = about};
    return epoll_ctl(agent.epoll, operation, fd, &event) < 0 ? -errno : 0;
}

void agent_say(const char *text)
{
    if (proc_may_be_filtered(agent.gatherer.proc))
        return;
    CLEANUP(close_fd) const int process = (int)RAW_SYSCALL(SYS_pidfd_open, getpid());
    CLEANUP(close_fd) const int fd = (int)RAW_SYSCALL(SYS_pidfd_getfd, process, STDERR_FILENO);
    if (fd >= 0)
        agent.host.say(fd, text);
}
