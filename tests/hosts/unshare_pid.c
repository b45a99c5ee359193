/* Moves to user and pid namespaces of its own, after which the kernel lets it start no thread. Its
 * first child must be that namespace's process 1, and both must end normally. */
#include "tests/hosts/host.h"

#include <sched.h>
#include <sys/wait.h>

NOINLINE void unshare_pid_work(void)
{
    while (running())
        spin(1000);
}

int main(int argc, char **argv)
{
    start(argc, argv);
    if (unshare(CLONE_NEWUSER | CLONE_NEWPID) != 0) {
        CHECK(errno != EINVAL, "unshare: the process is not single-threaded");
        printf("skipped unshare: %m\n");
        return ok();
    }
    pid_t child = fork();
    CHECK(child >= 0, "fork: %m");
    CHECK(child > 0 || getpid() == 1, "the first child is process %d", getpid());
    unshare_pid_work();
    if (child == 0)
        exit(0);
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0, "the child failed");
    return ok();
}
