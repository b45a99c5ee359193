/* Works only on a thread that pthread_create did not start, while the main thread sleeps in a call
 * that any signal would interrupt. It ends on any input. */
#include "tests/hosts/host.h"

#include <aio.h>
#include <poll.h>
#include <sched.h>

NOINLINE static int unwrapped_work(void *unused __attribute__((unused)))
{
    for (volatile unsigned count = 0;; count++)
        continue;
    return 0;
}

static void on_read(union sigval value)
{
    unwrapped_work(value.sival_ptr);
}

static void start_by_clone(void)
{
    static char stack[1 << 18] __attribute__((aligned(16)));
    const int flags = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD;
    CHECK(clone(unwrapped_work, stack + sizeof stack, flags, NULL) > 0, "clone: %m");
}

static void start_by_aio(void)
{
    static char byte;
    static struct aiocb request = {.aio_buf = &byte, .aio_nbytes = 1};
    request.aio_fildes = open("/dev/zero", O_RDONLY);
    request.aio_sigevent.sigev_notify = SIGEV_THREAD;
    request.aio_sigevent.sigev_notify_function = on_read;
    CHECK(aio_read(&request) == 0, "aio_read: %m");
}

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "aio") == 0)
        start_by_aio();
    else
        start_by_clone();
    CHECK(poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, -1) == 1, "poll: %m");
    return 0;
}
