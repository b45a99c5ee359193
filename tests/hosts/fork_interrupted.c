/* Is interrupted inside fork by a handler that forks too, or that jumps out of it. Later forks
 * must not be held up. */
#include "tests/hosts/host.h"

#include <setjmp.h>
#include <sys/wait.h>

enum { PATIENCE_SECONDS = 8 };

static sigjmp_buf escape;
static volatile sig_atomic_t pending_signal;

NOINLINE void fork_interrupted_work(void)
{
    spin(10000);
}

static void fork_child(int unused)
{
    (void)unused;
    if (fork() == 0)
        _exit(0);
}

static void jump_out(int number)
{
    siglongjmp(escape, number);
}

static void interrupt(void)
{
    const int number = pending_signal;
    pending_signal = 0;
    if (number != 0)
        CHECK(raise(number) == 0, "raise: %m");
}

int main(int argc, char **argv)
{
    start(argc, argv);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = fork_child}, NULL);
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = jump_out}, NULL);
    pthread_atfork(NULL, interrupt, NULL);
    for (volatile int round = 0; running(); round++) {
        const double began = now();
        pending_signal = round % 2 ? SIGUSR1 : SIGUSR2;
        if (sigsetjmp(escape, 1) == 0)
            fork_child(0);
        CHECK(now() - began < PATIENCE_SECONDS, "fork took %.0f s", now() - began);
        while (wait(NULL) > 0)
            continue;
        fork_interrupted_work();
    }
    return ok();
}
