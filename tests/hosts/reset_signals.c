/* Sets every signal to SIG_DFL over and over, with signal and with sigaction,
 * while two threads burn CPU. It must survive and read back what it set. */
#include "tests/hosts/host.h"

static void reset(int number, bool use_sigaction)
{
    struct sigaction action = {.sa_handler = SIG_DFL};
    bool done =
        use_sigaction ? sigaction(number, &action, NULL) == 0 : signal(number, SIG_DFL) != SIG_ERR;
    bool reserved = number > SIGSYS && number < SIGRTMIN;
    if (reserved || number == SIGKILL || number == SIGSTOP)
        return;
    CHECK(done, "cannot reset signal %d: %m", number);
    sigaction(number, NULL, &action);
    CHECK(action.sa_handler == SIG_DFL, "signal %d is not at its default", number);
}

NOINLINE void *reset_signals_work(void *arg)
{
    for (int round = 0; running(); round++) {
        spin(10000);
        if (arg != NULL)
            continue;
        for (int number = 1; number <= SIGRTMAX; number++)
            reset(number, round % 2);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    start(argc, argv);
    run_threads(2, reset_signals_work);
    return ok();
}
