/* A worker thread confines itself with a seccomp filter that kills the process
 * on any system call it does not need. Nothing may make another on that thread. */
#include "tests/hosts/host.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#define ALLOW(name)                                                                                \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##name, 0, 1),                                         \
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

static struct sock_filter rules[] = {
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
    ALLOW(clock_gettime),
#ifdef SYS_clock_gettime64
    ALLOW(clock_gettime64),
#endif
    ALLOW(write),
    ALLOW(rt_sigreturn),
    /* What the C library needs to end a thread. */
    ALLOW(rt_sigprocmask),
    ALLOW(futex),
    ALLOW(madvise),
    ALLOW(munmap),
    ALLOW(exit),
    ALLOW(exit_group),
    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
};

NOINLINE void seccomp_thread_work(void)
{
    while (running())
        spin(1000);
}

static void *confined(void *arg)
{
    struct sock_fprog filter = {.len = COUNT(rules), .filter = rules};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0)
        printf("skipped seccomp: %m\n");
    seccomp_thread_work();
    return arg;
}

int main(int argc, char **argv)
{
    start(argc, argv);
    join(spawn(confined, NULL));
    return ok();
}
