/* When root, changes user while keeping its capabilities and only then changes group, as setpriv
 * and time daemons do. Capabilities belong to a thread, and the C library aborts if a change of
 * group succeeds on one thread and fails on another. Each step must succeed. */
#include "tests/hosts/host.h"

#include <grp.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

enum { NOBODY = 65534 };

static void drop(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[2] = {
        {.effective = 1 << CAP_SETGID, .permitted = 1 << CAP_SETGID}};
    CHECK(prctl(PR_SET_KEEPCAPS, 1) == 0, "prctl: %m");
    CHECK(setresuid(NOBODY, NOBODY, NOBODY) == 0, "setresuid: %m");
    CHECK(syscall(SYS_capset, &header, sets) == 0, "capset: %m");
    CHECK(setresgid(NOBODY, NOBODY, NOBODY) == 0, "setresgid: %m");
    CHECK(setgroups(0, NULL) == 0, "setgroups: %m");
}

NOINLINE void keep_capabilities_work(void)
{
    while (running())
        spin(1000);
}

int main(int argc, char **argv)
{
    start(argc, argv);
    spin(50000);
    if (geteuid() == 0)
        drop();
    else
        puts("skipped the change of user: not root");
    keep_capabilities_work();
    return ok();
}
