/* The main thread calls pthread_exit and leaves two workers running. When the
 * last of them returns, the process must run its exit handlers and end. */
#include "tests/hosts/host.h"

#include <stdatomic.h>

enum { WORKERS = 2 };
static atomic_int finished;

NOINLINE void *main_exits_work(void *arg)
{
    while (running())
        spin(1000);
    finished++;
    return arg;
}

static void at_exit(void)
{
    CHECK(finished == WORKERS, "exiting while a worker still runs");
    ok();
}

int main(int argc, char **argv)
{
    start(argc, argv);
    atexit(at_exit);
    for (int i = 0; i < WORKERS; i++)
        pthread_detach(spawn(main_exits_work, NULL));
    pthread_exit(NULL);
}
