/* Waits very briefly, over and over, in each way that SA_RESTART does not restart. */
#include "tests/programs/commands.h"

#include <poll.h>
#include <semaphore.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/time.h>
#include <threads.h>

enum { WAYS = 11, BRIEF_NS = 1000, LONG_MS = 20000 };

static int epoll_fd;
static sem_t never_posted;

/* Whether the wait lasted until its timeout. */
static bool wait_for(int way, struct timespec length)
{
    const int milliseconds = (int)length.tv_sec * 1000;
    const useconds_t micros = (useconds_t)(length.tv_sec * 1000000 + length.tv_nsec / 1000);
    struct timeval interval = {.tv_sec = length.tv_sec, .tv_usec = length.tv_nsec / 1000};
    struct epoll_event event;
    struct timespec until;
    sigset_t none;
    sigemptyset(&none);
    switch (way) {
    case 0:
        return poll(NULL, 0, milliseconds) == 0;
    case 1:
        return ppoll(NULL, 0, &length, NULL) == 0;
    case 2:
        return ppoll(NULL, 0, &length, &none) == 0;
    case 3:
        return select(0, NULL, NULL, NULL, &interval) == 0;
    case 4:
        return pselect(0, NULL, NULL, NULL, &length, NULL) == 0;
    case 5:
        return epoll_wait(epoll_fd, &event, 1, milliseconds + 1) == 0;
    case 6:
        return nanosleep(&length, NULL) == 0;
    case 7:
        return clock_nanosleep(CLOCK_MONOTONIC, 0, &length, NULL) == 0;
    case 8:
        return usleep(micros) == 0;
    case 9:
        return thrd_sleep(&length, NULL) == 0;
    default:
        clock_gettime(CLOCK_REALTIME, &until);
        until.tv_sec += length.tv_sec;
        return sem_timedwait(&never_posted, &until) < 0 && errno == ETIMEDOUT;
    }
}

/* Spends this much CPU time on each way. Returns how many waits were cut short. */
static long waits(long milliseconds)
{
    long count = 0;
    for (int way = 0; way < WAYS; way++)
        for (struct cpu_time time = cpu_time_begin((double)milliseconds / 1e3);
             cpu_time_is_left(&time);)
            if (!wait_for(way, (struct timespec){.tv_nsec = BRIEF_NS}))
                count += dprintf(STDERR_FILENO, "way %d: %m\n", way) > 0;
    return count;
}

static void do_nothing(int number)
{
    (void)number;
}

/* Returns how many ways a signal of the program's own failed to end. */
static long own_signal(NO_ARGUMENT)
{
    const struct timeval soon = {.tv_usec = 20000};
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = do_nothing}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){soon, soon}, NULL);
    long count = 0;
    for (int way = 0; way < WAYS; way++)
        count += wait_for(way, (struct timespec){.tv_sec = LONG_MS / 1000});
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    return count;
}

int main(void)
{
    const struct command commands[] = {{"waits", waits}, {"own_signal", own_signal}};
    epoll_fd = epoll_create1(0);
    sem_init(&never_posted, 0, 0);
    return obey(commands, COUNT(commands));
}
