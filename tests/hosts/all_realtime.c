/* Handles every real-time signal, and queues each to itself with a value. It must receive exactly
 * what it sent, and read back its own handlers. */
#include "tests/hosts/host.h"

static volatile sig_atomic_t received, last_number, last_value;

static void handler(int number, siginfo_t *info, void *context)
{
    (void)context;
    received++;
    last_number = number;
    last_value = info->si_value.sival_int;
}

NOINLINE void all_realtime_work(void)
{
    spin(500);
}

int main(int argc, char **argv)
{
    start(argc, argv);
    struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO}, old;
    for (int number = SIGRTMIN; number <= SIGRTMAX; number++) {
        CHECK(sigaction(number, &action, &old) == 0, "sigaction(%d): %m", number);
        CHECK(old.sa_handler == SIG_DFL, "signal %d had a handler already", number);
    }
    for (int sent = 1; running(); sent++) {
        int number = SIGRTMIN + sent % (SIGRTMAX - SIGRTMIN + 1);
        CHECK(sigqueue(getpid(), number, (union sigval){.sival_int = sent}) == 0, "sigqueue: %m");
        all_realtime_work();
        CHECK(received == sent, "sent %d signals, the last %d, but got %d", sent, number, received);
        CHECK(last_number == number && last_value == sent, "signal %d arrived changed", number);
        sigaction(number, NULL, &old);
        CHECK(old.sa_sigaction == handler, "the handler of signal %d was replaced", number);
    }
    return ok();
}
