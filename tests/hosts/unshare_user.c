/* Enters a new user namespace part-way through its run. The kernel allows that
 * only in a single-threaded process, so it must not fail with EINVAL. */
#include "tests/hosts/host.h"

#include <sched.h>

NOINLINE void unshare_user_work(double until)
{
    while (now() < until)
        spin(1000);
}

int main(int argc, char **argv)
{
    double seconds = start(argc, argv);
    unshare_user_work(deadline - seconds * 0.75);
    if (access("/proc/self/ns/user", F_OK) != 0) {
        puts("skipped unshare: no user namespaces");
    } else if (unshare(CLONE_NEWUSER) != 0) {
        CHECK(errno != EINVAL, "unshare: the process is not single-threaded");
        printf("skipped unshare: %m\n");
    }
    while (running())
        unshare_user_work(now() + 0.01);
    return ok();
}
