/* Makes children with the bare system call, which runs no fork handlers. They compute, change their
 * signals and leave by exit(). Each must end with its own status, and leave the parent as it was.
 */
#include "tests/hosts/host.h"

#include <sys/syscall.h>
#include <sys/wait.h>

NOINLINE void raw_fork_work(void)
{
    spin(5000);
}

int main(int argc, char **argv)
{
    start(argc, argv);
    while (running()) {
        raw_fork_work();
        pid_t child = syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
        CHECK(child >= 0, "clone: %m");
        if (child == 0) {
            alarm(20);
            for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
                signal(number, SIG_DFL);
            spin(5000);
            exit(7);
        }
        int status;
        CHECK(waitpid(child, &status, 0) == child, "waitpid: %m");
        CHECK(status == W_EXITCODE(7, 0), "the child ended with status %#x", status);
    }
    return ok();
}
