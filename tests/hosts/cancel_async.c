/* Cancels threads asynchronously in the middle of a pure computation, which
 * unwinds them from wherever they are, even inside a signal handler.
 * Each must run its cleanup handler and end as cancelled. */
#include "tests/hosts/host.h"

#include <stdatomic.h>

enum { STARTING, COMPUTING, CLEANED_UP };

static void clean_up(void *state)
{
    *(atomic_int *)state = CLEANED_UP;
}

NOINLINE void cancel_async_work(void)
{
    spin(1000);
}

static void *victim(void *state)
{
    pthread_cleanup_push(clean_up, state);
    pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);
    *(atomic_int *)state = COMPUTING;
    for (;;)
        cancel_async_work();
    pthread_cleanup_pop(false);
    return NULL;
}

int main(int argc, char **argv)
{
    start(argc, argv);
    for (unsigned seed = 1; running();) {
        atomic_int state = STARTING;
        pthread_t thread = spawn(victim, &state);
        while (state == STARTING)
            usleep(50);
        usleep(rand_r(&seed) % 16 ? rand_r(&seed) % 200 : 12000);
        CHECK(pthread_cancel(thread) == 0, "pthread_cancel failed");
        CHECK(join(thread) == PTHREAD_CANCELED, "the thread was not cancelled");
        CHECK(state == CLEANED_UP, "the cleanup handler did not run");
    }
    return ok();
}
