/* Calls pprofd_start when the program already has threads, in the way that its argument names.
 * It prints "ready" and the CPU time of late_work when that is done, and ends with its input. */
#include "tests/programs/commands.h"

#include <pprofd.h>
#include <semaphore.h>
#include <sys/signalfd.h>

static sem_t begun, go;
static struct pprofd_options options = {.size = sizeof options};

static double used_seconds;

NOINLINE void late_work(void)
{
    used_seconds = burn(0.6);
}

static void await_start(void)
{
    sem_post(&begun);
    sem_wait(&go);
}

static void *wait_for_the_end(void *arg)
{
    dprintf(STDOUT_FILENO, "ready %f\n", used_seconds);
    for (char line[8]; read_line(line, sizeof line);)
        continue;
    ok();
    return arg;
}

/* It has every signal blocked, from before the start, and must be handed none. */
static void *signal_thread(void *arg)
{
    sigset_t all;
    sigfillset(&all);
    const int fd = signalfd(-1, &all, SFD_NONBLOCK);
    await_start();
    late_work();
    struct signalfd_siginfo info;
    CHECK(read(fd, &info, sizeof info) < 0, "read signal %u", info.ssi_signo);
    CHECK(sigtimedwait(&all, NULL, &(struct timespec){0}) < 0, "was handed a signal");
    return wait_for_the_end(arg);
}

static void *restarter(void *arg)
{
    await_start();
    CHECK(pprofd_start(&options) == 0, "cannot start again");
    late_work();
    return wait_for_the_end(arg);
}

static void *survivor(void *main_thread)
{
    await_start();
    join(*(pthread_t *)main_thread);
    late_work();
    return wait_for_the_end(NULL);
}

int main(int argc, char **argv)
{
    static pthread_t main_thread;
    CHECK(argc == 3, "usage: late_start ADDRESS signals|restart|main_exits");
    options.listen = argv[1];
    main_thread = pthread_self();
    sem_init(&begun, 0, 0);
    sem_init(&go, 0, 0);
    const bool signals = strcmp(argv[2], "signals") == 0, restart = strcmp(argv[2], "restart") == 0;
    sigset_t all;
    sigfillset(&all);
    if (signals)
        pthread_sigmask(SIG_BLOCK, &all, NULL);
    spawn(signals ? signal_thread : restart ? restarter : survivor, &main_thread);
    sem_wait(&begun);
    CHECK(pprofd_start(&options) == 0, "cannot start");
    if (restart)
        CHECK(pprofd_stop() == 0, "cannot stop");
    sem_post(&go);
    pthread_exit(NULL);
}
