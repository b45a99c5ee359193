/* Installs a handler with SA_ONSTACK but no alternate stack, which puts it on the profiler's. It
 * must find no alternate stack, and have room for a large frame, within the limit that
 * docs/safety.md states. */
#include "tests/hosts/host.h"

enum { HANDLER_BYTES = 128 << 10 };

NOINLINE void onstack_unset_work(int number)
{
    volatile char filler[HANDLER_BYTES];
    for (int i = HANDLER_BYTES - 1; i >= 0; i -= 256)
        filler[i] = number;
    spin(2000);
    for (int i = HANDLER_BYTES - 1; i >= 0; i -= 256)
        CHECK(filler[i] == number, "the handler's stack was overwritten");
}

static void *body(void *arg)
{
    while (running()) {
        stack_t stack;
        CHECK(sigaltstack(NULL, &stack) == 0 && stack.ss_flags == SS_DISABLE,
              "there is an alternate stack");
        raise(SIGUSR1);
    }
    return arg;
}

int main(int argc, char **argv)
{
    start(argc, argv);
    struct sigaction action = {.sa_handler = onstack_unset_work, .sa_flags = SA_ONSTACK};
    sigaction(SIGUSR1, &action, NULL);
    pthread_t thread = spawn(body, NULL);
    body(NULL);
    join(thread);
    return ok();
}
