/* Threads that each wait in a way of their own, under a function with the thread's name. Any
 * interrupted system call ends the program. */
#include "tests/programs/commands.h"

#include <alloca.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <ucontext.h>

static int silent[2];
static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER;
static volatile int sink;

#define READ_FOREVER() CHECK(read(silent[0], (char[1]){0}, 1) > 0, "read: %m")

NOINLINE static void sleeps(void)
{
    for (;;)
        CHECK(nanosleep(&(struct timespec){.tv_nsec = 7000000}, NULL) == 0, "nanosleep: %m");
}

NOINLINE static void polls(void)
{
    for (;;)
        CHECK(poll(&(struct pollfd){silent[0], POLLIN, 0}, 1, 30) == 0, "poll: %m");
}

NOINLINE static void epolls(void)
{
    struct epoll_event events[64];
    CHECK(epoll_wait(epoll_create1(0), events, COUNT(events), -1) > 0, "epoll_wait: %m");
}

NOINLINE static void reads(void)
{
    READ_FOREVER();
}

NOINLINE static void locks(void)
{
    CHECK(pthread_mutex_lock(&held) == 0, "pthread_mutex_lock");
}

NOINLINE static void spins(void)
{
    for (;;)
        spin(1000);
}

NOINLINE static void stale(int depth)
{
    if (depth > 0)
        stale(depth - 1);
    sink++;
}

/* These three have the frame records of `stale` among their own unused bytes. */
NOINLINE static void littered_frame(void)
{
    char unused[3000];
    CHECK(read(silent[0], unused, 1) > 0, "read: %m");
}

NOINLINE static void grown_frame(size_t size)
{
    CHECK(read(silent[0], alloca(size), 1) > 0, "read: %m");
}

NOINLINE static void realigned_frame(size_t size)
{
    _Alignas(128) volatile char aligned[256];
    aligned[0] = 1;
    CHECK(read(silent[0], alloca(size), aligned[0]) > 0, "read: %m");
}

NOINLINE static void littered(void)
{
    void (*volatile indirect)(void) = littered_frame;
    stale(400);
    indirect();
    sink++;
}

NOINLINE static void grown(void)
{
    stale(400);
    grown_frame(2000);
    sink++;
}

NOINLINE static void realigned(void)
{
    stale(400);
    realigned_frame(2000);
    sink++;
}

NOINLINE static void large(void)
{
    char unused[100000];
    CHECK(read(silent[0], unused, 1) > 0, "read: %m");
}

NOINLINE static void handler(int number __attribute__((unused)))
{
    READ_FOREVER();
}

NOINLINE static void handles(void)
{
    static char stack[64 << 10];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL);
    CHECK(raise(SIGUSR1) == 0, "raise");
}

NOINLINE static void coroutine(void)
{
    static char stack[64 << 10];
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    makecontext(&context, reads, 0);
    setcontext(&context);
}

static _Atomic long phase_us[3];

NOINLINE static void phase_sleep(void)
{
    CHECK(usleep(50000) == 0, "usleep: %m");
}

NOINLINE static void phase_poll(void)
{
    CHECK(poll(NULL, 0, 20) == 0, "poll: %m");
}

NOINLINE static void phase_spin(void)
{
    for (const double end = now() + 0.03; now() < end;)
        spin(50);
}

NOINLINE static void alternates(void)
{
    void (*const phases[])(void) = {phase_sleep, phase_poll, phase_spin};
    for (int i = 0;; i = (i + 1) % COUNT(phases)) {
        const double before = now();
        phases[i]();
        phase_us[i] += (long)((now() - before) * 1e6);
    }
}

static long phase_time(long phase)
{
    return phase_us[phase];
}

static const struct waiter {
    const char *name;
    void (*run)(void);
} waiters[] = {{"sleeps", sleeps},        {"polls", polls},     {"epolls", epolls},
               {"reads", reads},          {"locks", locks},     {"spins", spins},
               {"littered", littered},    {"grown", grown},     {"realigned", realigned},
               {"large", large},          {"handles", handles}, {"coroutine", coroutine},
               {"alternates", alternates}};

NOINLINE static void *waiter_thread(void *waiter)
{
    pthread_setname_np(pthread_self(), ((const struct waiter *)waiter)->name);
    ((const struct waiter *)waiter)->run();
    return (void *)(long)sink;
}

static char **names;

NOINLINE static long start_waiters(NO_ARGUMENT)
{
    for (char **name = names; *name; name++)
        for (int i = 0; i < COUNT(waiters); i++)
            if (strcmp(*name, waiters[i].name) == 0)
                spawn(waiter_thread, (void *)&waiters[i]);
    return 0;
}

static long start_in_child(NO_ARGUMENT)
{
    const pid_t child = fork();
    if (child == 0)
        for (start_waiters(0);;)
            pause();
    return child;
}

NOINLINE static void *brief_wait(void *milliseconds)
{
    const double before = now();
    CHECK(poll(NULL, 0, (int)(long)milliseconds) == 0, "poll: %m");
    return (void *)(long)((now() - before) * 1e6);
}

/* Returns how many microseconds the thread lived. */
NOINLINE static long run_brief_thread(long milliseconds)
{
    return (long)join(spawn(brief_wait, (void *)milliseconds));
}

static long hide(NO_ARGUMENT)
{
    return prctl(PR_SET_DUMPABLE, 0);
}

int main(int argc __attribute__((unused)), char **argv)
{
    static const struct command commands[] = {{"start", start_waiters},
                                              {"fork", start_in_child},
                                              {"brief", run_brief_thread},
                                              {"phase", phase_time},
                                              {"hide", hide}};
    names = argv + 1;
    CHECK(pipe(silent) == 0 && pthread_mutex_lock(&held) == 0, "setting up");
    return obey(commands, COUNT(commands));
}
