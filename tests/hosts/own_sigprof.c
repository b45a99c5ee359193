/* Profiles itself with setitimer(ITIMER_PROF) and SIGPROF at 100 Hz. The tick
 * count must match the CPU time used, and no tick may come while the timer is off. */
#include "tests/hosts/host.h"

#include <stdatomic.h>
#include <sys/time.h>

enum { PERIOD_US = 10000 };
/* The process's CPU time as the kernel's ticks count it, which is what drives ITIMER_PROF. On a
 * shared CPU it can be far from the exact time. */
#define TICKED_CLOCK ((clockid_t)(~0U << 3))

static atomic_int ticks;

static void on_tick(int number)
{
    ticks += number == SIGPROF;
}

NOINLINE void own_sigprof_work(void)
{
    spin(50000);
}

int main(int argc, char **argv)
{
    start(argc, argv);
    struct sigaction action = {.sa_handler = on_tick, .sa_flags = SA_RESTART};
    CHECK(sigaction(SIGPROF, &action, NULL) == 0, "sigaction: %m");
    struct itimerval on = {{0, PERIOD_US}, {0, PERIOD_US}}, off = {0}, old;
    CHECK(setitimer(ITIMER_PROF, &on, NULL) == 0, "setitimer: %m");
    double before = seconds_on(TICKED_CLOCK);
    while (running())
        own_sigprof_work();
    double used = seconds_on(TICKED_CLOCK) - before;
    CHECK(setitimer(ITIMER_PROF, &off, &old) == 0, "setitimer: %m");
    CHECK(old.it_interval.tv_usec == PERIOD_US, "the timer's period was changed");

    int counted = ticks, expected = used * 1e6 / PERIOD_US;
    CHECK(abs(counted - expected) <= expected / 3 + 5, "%d ticks, expected %d", counted, expected);
    own_sigprof_work();
    CHECK(ticks == counted, "%d ticks with the timer off", ticks - counted);
    sigaction(SIGPROF, NULL, &action);
    CHECK(action.sa_handler == on_tick, "the SIGPROF handler was replaced");
    return ok();
}
