/* Blocks every signal in every thread and collects them with sigwaitinfo and a
 * signalfd. It must receive each signal it sends itself, and no other. */
#include "tests/hosts/host.h"

#include <sys/signalfd.h>

static sigset_t all;

NOINLINE void blocked_signals_work(void)
{
    spin(5000);
}

static int next_signal(int fd, bool use_fd)
{
    if (!use_fd)
        return sigwaitinfo(&all, NULL);
    struct signalfd_siginfo info;
    return read(fd, &info, sizeof info) == sizeof info ? (int)info.ssi_signo : -1;
}

static void collect(void)
{
    const int numbers[] = {SIGTERM, SIGHUP, SIGINT, SIGUSR1, SIGRTMIN};
    int fd = signalfd(-1, &all, 0);
    CHECK(fd >= 0, "signalfd: %m");
    for (int round = 0; running(); round++) {
        int sent = numbers[round % COUNT(numbers)];
        kill(getpid(), sent);
        blocked_signals_work();
        int got = next_signal(fd, round % 2);
        CHECK(got == sent, "sent signal %d but received %d", sent, got);
    }
    int stray = sigtimedwait(&all, NULL, &(struct timespec){0});
    CHECK(stray < 0, "received stray signal %d", stray);
}

static void *body(void *arg)
{
    if (arg == NULL)
        collect();
    while (running())
        blocked_signals_work();
    return NULL;
}

int main(int argc, char **argv)
{
    start(argc, argv);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, NULL);
    run_threads(3, body);
    return ok();
}
