#include "collector/embedded/agent.h"

#include "collector/base/raw_syscall.h"

#include <errno.h>
#include <sys/epoll.h>

void agent_init(struct agent *agent, const struct table_reader *table_reader)
{
    agent->reader.agent = agent->parking.agent = agent->member.agent = agent;
    agent->leader.agent = agent->peers.agent = agent->server.agent = agent->exports.agent = agent;
    agent->family_time.agent = agent;
    agent->member.link = agent->peers.listener = agent->server.config.listener = -1;
    parking_forget(&agent->parking);
    agent->gatherer.settings = &agent->settings;
    agent->gatherer.modules = &agent->modules;
    agent->gatherer.reader = table_reader;
}

static enum role role_after(enum role role, enum role_change change)
{
    switch (change) {
    case JOINED_LEADER:
        return ROLE_MEMBER;
    case BECAME_LEADER:
        return ROLE_LEADER;
    case STOPPED_PROFILING:
        return ROLE_STOPPED;
    case WAS_FORKED:
        return role == ROLE_STOPPED ? ROLE_STOPPED : ROLE_UNCONNECTED;
    case LOST_LEADER:
    case WAS_RESET:
        break;
    }
    return ROLE_UNCONNECTED;
}

void agent_change_role(struct agent *agent, enum role_change change)
{
    if (change == STOPPED_PROFILING)
        gatherer_set_demand(&agent->gatherer, &(struct demand){0});
    agent->role = role_after(agent->role, change);
}

int agent_watch(struct agent *agent, int fd, int operation, uint32_t events, uint32_t about)
{
    struct epoll_event event = {.events = events, .data.u32 = about};
    return epoll_ctl(agent->epoll, operation, fd, &event) < 0 ? -errno : 0;
}

void agent_say(struct agent *agent, const char *text)
{
    if (proc_may_be_filtered(agent->gatherer.proc))
        return;
    CLEANUP(close_fd) const int process = (int)RAW_SYSCALL(SYS_pidfd_open, getpid());
    CLEANUP(close_fd) const int fd = (int)RAW_SYSCALL(SYS_pidfd_getfd, process, STDERR_FILENO);
    if (fd >= 0)
        agent->host.say(fd, text);
}
