/* Installs seccomp filters, or fails to, and gives away its standard error, on command. */
#include "collector/pprofd.h"
#include "tests/programs/commands.h"

#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

static struct sock_filter allow[] = {BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
/* With no return, so that the kernel refuses it. */
static struct sock_filter malformed[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0)};

static long install(struct sock_filter *rules, unsigned short count, long flags)
{
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    const struct sock_fprog filter = {count, rules};
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &filter) < 0 ? errno : 0;
}

static long filter(long flags)
{
    return install(allow, 1, flags);
}

static long bad_filter(long flags)
{
    return install(malformed, 1, flags);
}

static long bad_prctl(NO_ARGUMENT)
{
    const struct sock_fprog filter = {1, malformed};
    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) < 0 ? errno : 0;
}

static long forbid(unsigned one, unsigned other, long flags)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, one, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, other, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)};
    return install(rules, COUNT(rules), flags);
}

/* Children can be profiled under it, but the profiler's message could not be written. */
static long forbid_writev(NO_ARGUMENT)
{
    return forbid(SYS_writev, SYS_writev, 0);
}

static pthread_barrier_t barrier;

static void *fork_when_filtered(void *unused)
{
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    const pid_t child = fork();
    if (child == 0)
        _exit(0);
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0, "the child was killed");
    return unused;
}

/* A thread that is older than the filter forks and ends under it. */
static long filter_older_thread(NO_ARGUMENT)
{
    pthread_barrier_init(&barrier, NULL, 2);
    const pthread_t thread = spawn(fork_when_filtered, NULL);
    pthread_barrier_wait(&barrier);
    CHECK(forbid(SYS_getpid, SYS_sigaltstack, SECCOMP_FILTER_FLAG_TSYNC) == 0,
          "the filter was refused");
    pthread_barrier_wait(&barrier);
    join(thread);
    exit(0);
}

static enum pprofd_trace_result trace_nothing(void *context, struct pprofd_trace *trace)
{
    (void)context, (void)trace;
    return 0;
}

static int describe_nothing(void *context, const struct pprofd_frame *frame,
                            struct pprofd_frame_info *info)
{
    (void)context, (void)frame, (void)info;
    return -1;
}

static void *end_last_and_filtered(void *main_thread)
{
    join((pthread_t)main_thread);
    CHECK(filter(0) == 0, "the filter was refused");
    return NULL;
}

static long end_with_a_tracer(NO_ARGUMENT)
{
    const struct pprofd_tracer tracer = {.size = sizeof tracer,
                                         .name = "none",
                                         .trace = trace_nothing,
                                         .describe = describe_nothing};
    CHECK(((__typeof__(&pprofd_add_tracer))dlsym(RTLD_DEFAULT, "pprofd_add_tracer"))(&tracer) == 0,
          "the tracer was refused");
    spawn(end_last_and_filtered, (void *)pthread_self());
    pthread_exit(NULL);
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
    static const struct command commands[] = {{"filter", filter},
                                              {"bad_filter", bad_filter},
                                              {"bad_prctl", bad_prctl},
                                              {"child_work", child_work},
                                              {"reuse_stderr", reuse_stderr},
                                              {"work", work},
                                              {"filter_older_thread", filter_older_thread},
                                              {"forbid_writev", forbid_writev},
                                              {"end_with_a_tracer", end_with_a_tracer}};
    return obey(commands, COUNT(commands));
}
