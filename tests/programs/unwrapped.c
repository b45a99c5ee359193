/* Works only on a thread that pthread_create did not start, while the main thread sleeps in a call
 * that any signal would interrupt. It ends on any input, unless its mode ends it sooner. */
#include "tests/hosts/host.h"

#include <aio.h>
#include <poll.h>
#include <sched.h>
#include <sys/resource.h>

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

/* An event is armed while it sleeps, and fires while no signal can be queued. */
static void work_without_quota(union sigval unused __attribute__((unused)))
{
    struct rlimit usual;
    getrlimit(RLIMIT_SIGPENDING, &usual);
    for (int i = 0; i < 40; i++) {
        setrlimit(RLIMIT_SIGPENDING, &(struct rlimit){0, usual.rlim_max});
        for (volatile unsigned count = 0; count < 1000000; count++)
            continue;
        setrlimit(RLIMIT_SIGPENDING, &usual);
        usleep(50000);
    }
    _exit(0);
}

static void die_of_own_sigio(void)
{
    int ends[2];
    struct sigaction action;
    CHECK(signal(SIGIO, SIG_DFL) == SIG_DFL, "signal shows a handler");
    CHECK(sigaction(SIGIO, NULL, &action) == 0 && action.sa_handler == SIG_DFL &&
              action.sa_flags & SA_RESTART && !(action.sa_flags & SA_SIGINFO),
          "sigaction shows a handler");
    CHECK(pipe(ends) == 0 && fcntl(ends[0], F_SETOWN, getpid()) == 0 &&
              fcntl(ends[0], F_SETFL, O_ASYNC) == 0 && write(ends[1], "", 1) == 1,
          "pipe: %m");
    _exit(0);
}

static void start_by_aio(void (*notify)(union sigval))
{
    static char byte;
    static struct aiocb request = {.aio_buf = &byte, .aio_nbytes = 1};
    request.aio_fildes = open("/dev/zero", O_RDONLY);
    request.aio_sigevent.sigev_notify = SIGEV_THREAD;
    request.aio_sigevent.sigev_notify_function = notify;
    CHECK(aio_read(&request) == 0, "aio_read: %m");
}

int main(int argc, char **argv)
{
    const char *const mode = argc > 1 ? argv[1] : "";
    if (strcmp(mode, "aio") == 0)
        start_by_aio(on_read);
    else if (strcmp(mode, "quota") == 0)
        start_by_aio(work_without_quota);
    else if (strcmp(mode, "sigio") == 0)
        die_of_own_sigio();
    else
        start_by_clone();
    CHECK(poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, -1) == 1, "poll: %m");
    return 0;
}
