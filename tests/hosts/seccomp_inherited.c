/* A thread installs a filter that forbids timers and even returning from a signal handler, then
 * starts threads, which inherit it and start threads in turn. Another thread stays free. */
#include "tests/hosts/host.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#define FORBID(name)                                                                               \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##name, 0, 1),                                         \
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)

static struct sock_filter rules[] = {
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
    FORBID(rt_sigreturn),
    FORBID(timer_create),
    FORBID(timer_delete),
    FORBID(sigaltstack),
    FORBID(getpid),
    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
};

NOINLINE void seccomp_inherited_work(void)
{
    while (running())
        spin(1000);
}

static void *descendant(void *generations)
{
    sigset_t none;
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, NULL);
    spin(20000);
    return generations ? join(spawn(descendant, NULL)) : NULL;
}

static void *confined(void *arg)
{
    const struct sock_fprog filter = {.len = COUNT(rules), .filter = rules};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0)
        printf("skipped seccomp: %m\n");
    while (running())
        descendant(rules);
    return arg;
}

int main(int argc, char **argv)
{
    start(argc, argv);
    const pthread_t thread = spawn(confined, NULL);
    seccomp_inherited_work();
    join(thread);
    return ok();
}
