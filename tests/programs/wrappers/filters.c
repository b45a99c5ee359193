/* Installs seccomp filters, or fails to, and gives away its standard error, on command. */
#include "tests/programs/commands.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

static struct sock_filter allow[] = {BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
/* With no return, so that the kernel refuses it. */
static struct sock_filter malformed[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0)};

static long install(struct sock_filter *rule, long flags)
{
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    const struct sock_fprog filter = {1, rule};
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &filter) < 0 ? errno : 0;
}

static long filter(long flags)
{
    return install(allow, flags);
}

static long bad_filter(long flags)
{
    return install(malformed, flags);
}

static long bad_prctl(NO_ARGUMENT)
{
    const struct sock_fprog filter = {1, malformed};
    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) < 0 ? errno : 0;
}

static long reuse_stderr(NO_ARGUMENT)
{
    close(STDERR_FILENO);
    return open("data", O_WRONLY | O_CREAT, 0666);
}

NOINLINE long work(NO_ARGUMENT)
{
    return burn(0.2) > 0;
}

NOINLINE long child_work(NO_ARGUMENT)
{
    const pid_t child = fork();
    if (child == 0)
        exit(burn(0.2) < 0);
    return waitpid(child, NULL, 0) == child;
}

int main(void)
{
    static const struct command commands[] = {
        {"filter", filter},         {"bad_filter", bad_filter},     {"bad_prctl", bad_prctl},
        {"child_work", child_work}, {"reuse_stderr", reuse_stderr}, {"work", work}};
    return obey(commands, COUNT(commands));
}
