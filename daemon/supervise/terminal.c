#include "daemon/supervise/terminal.h"

#include "collector/base/buffer.h"
#include "collector/base/proc.h"

#include <fcntl.h>
#include <signal.h>

static int open_terminal(void)
{
    return getpgrp() == getpid() ? open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
}

bool terminal_may_be_wanted(void)
{
    CLEANUP(close_fd) const int terminal = open_terminal();
    return terminal >= 0;
}

/* Until its parent has waited for it, a stopped process has the signal for an exit status. */
static bool waits_for_terminal(long pid)
{
    CLEANUP(buffer_free) struct buffer stat = {0};
    if (proc_read(AT_FDCWD, &stat, "/proc/%ld/stat", pid) < 0)
        return false;
    const uint64_t code = proc_stat_field(stat.data, STAT_EXIT_STATUS);
    return code == SIGTTIN || code == SIGTTOU;
}

static bool any_waits_for_terminal(pid_t program)
{
    CLEANUP(buffer_free) struct buffer children = {0};
    bool waits = waits_for_terminal(program);
    if (proc_read(AT_FDCWD, &children, "/proc/%d/task/%d/children", program, program) < 0)
        return waits;
    char *cursor = children.data;
    for (long child; !waits && (child = strtol(cursor, &cursor, 10)) > 0;)
        waits = getpgid((pid_t)child) == program && waits_for_terminal(child);
    return waits;
}

void terminal_lend(pid_t program)
{
    CLEANUP(close_fd) const int terminal = getpgid(program) == program ? open_terminal() : -1;
    if (terminal >= 0 && tcgetpgrp(terminal) == getpid() && any_waits_for_terminal(program) &&
        tcsetpgrp(terminal, program) == 0)
        kill(-program, SIGCONT);
}

bool terminal_take_back(pid_t program)
{
    CLEANUP(close_fd) const int terminal = open_terminal();
    return terminal >= 0 && tcgetpgrp(terminal) == program && tcsetpgrp(terminal, getpid()) == 0;
}
