/* Runs 32 threads with one free descriptor and room for 16 queued signals or
 * timers. That descriptor and 4 timers must always be available to it.
 * The signal quota is per user, so other processes can use it up: run it alone. */
#include "tests/hosts/host.h"

#include <sys/resource.h>

static void set_limit(int resource, rlim_t value)
{
    CHECK(setrlimit(resource, &(struct rlimit){value, value}) == 0, "setrlimit: %m");
}

static int signals_queued_for_user(void)
{
    FILE *status = fopen("/proc/self/status", "r");
    CHECK(status, "cannot open /proc/self/status: %m");
    int queued = 0;
    for (char line[256]; fgets(line, sizeof line, status);)
        sscanf(line, "SigQ: %d", &queued);
    fclose(status);
    return queued;
}

static void use_what_is_left(void)
{
    int fd = open("/dev/null", O_RDONLY);
    CHECK(fd >= 0, "the last descriptor is gone: %m");
    close(fd);
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1};
    timer_t timers[4];
    for (int i = 0; i < COUNT(timers); i++)
        CHECK(timer_create(CLOCK_MONOTONIC, &event, &timers[i]) == 0,
              "the signal quota is gone: %m");
    for (int i = 0; i < COUNT(timers); i++)
        timer_delete(timers[i]);
}

NOINLINE void *low_limits_work(void *arg)
{
    while (running()) {
        spin(200);
        if (arg == NULL)
            use_what_is_left();
    }
    return NULL;
}

int main(int argc, char **argv)
{
    start(argc, argv);
    set_limit(RLIMIT_SIGPENDING, signals_queued_for_user() + 16);
    set_limit(RLIMIT_NOFILE, 64);
    int last = -1;
    for (int fd; (fd = open("/dev/null", O_RDONLY)) >= 0;)
        last = fd;
    CHECK(errno == EMFILE && close(last) == 0, "cannot fill the descriptors: %m");
    run_threads(32, low_limits_work);
    return ok();
}
