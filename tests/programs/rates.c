/* Spins for half a CPU-second on the first line of input, and ends on the second.
 *
 *   forbid  first becomes itself again under a filter that kills for perf_event_open
 *   flood   leaves no room for queued signals during every other part of the work
 *   async   then has the kernel send it SIGIO, which kills it
 *   exec    then works with every signal really blocked, and becomes a program that unblocks them
 *   traced  then asks its parent to trace it, and works on */
#define _GNU_SOURCE
#include "tests/programs/cpu_time.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

__attribute__((noinline)) static void spin_for(double seconds)
{
    for (struct cpu_time time = cpu_time_begin(seconds); cpu_time_is_left(&time);)
        for (volatile int i = 0; i < 200000; i++)
            continue;
}

static void forbid_perf_events(const char *program)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_perf_event_open, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    const struct sock_fprog filter = {sizeof rules / sizeof rules[0], rules};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0)
        execl(program, program, "filtered", NULL);
    _exit(1);
}

static int flood(void)
{
    struct rlimit usual;
    struct sigaction action;
    getrlimit(RLIMIT_SIGPENDING, &usual);
    for (int i = 0; i < 2; i++) {
        spin_for(0.2);
        setrlimit(RLIMIT_SIGPENDING, &(struct rlimit){0, usual.rlim_max});
        spin_for(0.05);
        setrlimit(RLIMIT_SIGPENDING, &usual);
    }
    sigaction(SIGIO, NULL, &action);
    return action.sa_handler != SIG_DFL;
}

static int ask_for_sigio(void)
{
    int ends[2];
    return pipe(ends) < 0 || fcntl(ends[0], F_SETOWN, getpid()) < 0 ||
           fcntl(ends[0], F_SETFL, O_ASYNC) < 0 || write(ends[1], "", 1) < 0;
}

static int execute_while_blocked(const char *program)
{
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &(long){-1}, NULL, sizeof(long));
    spin_for(0.05);
    return execle(program, program, "unblock", NULL, (char *[]){NULL});
}

/* The parent stays, and fails if its child stops. */
static void go_on_in_a_child(void)
{
    int status;
    const pid_t child = fork();
    if (child == 0)
        return;
    waitpid(child, &status, 0);
    if (!WIFEXITED(status))
        kill(child, SIGKILL);
    _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 1);
}

int main(int argc, char **argv)
{
    const char *const mode = argc > 1 ? argv[1] : "";
    char line[16];
    int failed = 0;
    if (strcmp(mode, "forbid") == 0)
        forbid_perf_events(argv[0]);
    if (strcmp(mode, "unblock") == 0)
        return (int)syscall(SYS_rt_sigprocmask, SIG_SETMASK, &(long){0}, NULL, sizeof(long));
    if (strcmp(mode, "traced") == 0)
        go_on_in_a_child();
    dprintf(STDOUT_FILENO, "%s\n", mode);
    failed |= !fgets(line, sizeof line, stdin);
    if (strcmp(mode, "flood") == 0)
        failed |= flood();
    else
        spin_for(0.5);
    if (strcmp(mode, "async") == 0)
        return ask_for_sigio();
    if (strcmp(mode, "exec") == 0)
        return execute_while_blocked(argv[0]);
    if (strcmp(mode, "traced") == 0) {
        failed |= ptrace(PTRACE_TRACEME) < 0;
        spin_for(0.05);
        return failed;
    }
    dprintf(STDOUT_FILENO, "spun\n");
    return failed || !fgets(line, sizeof line, stdin);
}
