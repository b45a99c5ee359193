#include "daemon/supervise/helper.h"

#include "collector/base/explain.h"
#include "daemon/command.h"
#include "daemon/private_program.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

int helper_start(struct helper *helper, const char *path, const char *name, const char *argument,
                 int type, struct reason *why)
{
    int ends[2];
    if (socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends) < 0)
        return explain_errno(why, -errno, "cannot start %s", path);
    CLEANUP(close_fd) int ours = ends[0];
    CLEANUP(close_fd) const int theirs = ends[1];
    const pid_t pid = fork();
    if (pid < 0)
        return explain_errno(why, -errno, "cannot start %s", path);
    if (pid == 0) {
        char number[16];
        (void)snprintf(number, sizeof number, "%d", theirs);
        fcntl(theirs, F_SETFD, 0);
        unsetenv("LD_PRELOAD");
        unsetenv("PPROFD_WITHHELD");
        private_program_execute(path, (char *[]){(char *)name, (char *)argument, number, NULL});
        explain_errno(why, -errno, "cannot run %s", path);
        _exit(command_fail(EXIT_FAILURE, why));
    }
    *helper = (struct helper){pid, take_fd(&ours)};
    return 0;
}

int helper_start_sibling(struct helper *helper, const char *name, const char *argument, int type,
                         struct reason *why)
{
    CLEANUP(free_pointer) char *self = realpath("/proc/self/exe", NULL);
    if (!self)
        return explain_errno(why, -errno, "cannot find pprofd's own file in /proc/self/exe");
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/%s", dirname(self), name);
    return helper_start(helper, path, name, argument, type, why);
}

void helper_close_socket(struct helper *helper)
{
    close_fd(&helper->socket);
    helper->socket = -1;
}

void helper_kill(struct helper *helper)
{
    helper_close_socket(helper);
    if (helper->pid > 0 && kill(helper->pid, SIGKILL) == 0)
        waitpid(helper->pid, NULL, 0);
    helper->pid = 0;
}
