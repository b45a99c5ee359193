/* Moves to user, mount and network namespaces of its own, as a sandbox does, and works there. */
#include "tests/hosts/host.h"

#include <sched.h>

NOINLINE void unshare_network_work(void)
{
    while (running())
        spin(1000);
}

int main(int argc, char **argv)
{
    start(argc, argv);
    spin(100000);
    if (unshare(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWNET) != 0) {
        CHECK(errno != EINVAL, "unshare: the process is not single-threaded");
        printf("skipped unshare: %m\n");
    }
    unshare_network_work();
    return ok();
}
