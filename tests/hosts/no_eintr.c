/* Threads alternate CPU bursts with waits that SA_RESTART does not restart, and
 * the main thread only sleeps. It handles no signals, so no wait may see EINTR. */
#include "tests/hosts/host.h"

#include <poll.h>
#include <semaphore.h>
#include <sys/epoll.h>
#include <sys/select.h>

static const char *const names[] = {"nanosleep", "poll", "epoll_wait", "select", "sem_timedwait"};
static int epoll_fd;
static sem_t never_posted;

/* Returns 0 when the wait lasted until its timeout. */
static int wait_briefly(int kind)
{
    struct epoll_event event;
    struct timespec until;
    switch (kind) {
    case 0:
        return nanosleep(&(struct timespec){0, 500000}, NULL);
    case 1:
        return poll(NULL, 0, 1);
    case 2:
        return epoll_wait(epoll_fd, &event, 1, 1);
    case 3:
        return select(0, NULL, NULL, NULL, &(struct timeval){0, 500});
    }
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += (until.tv_nsec + 500000) / 1000000000;
    until.tv_nsec = (until.tv_nsec + 500000) % 1000000000;
    return sem_timedwait(&never_posted, &until) < 0 && errno == ETIMEDOUT ? 0 : -1;
}

NOINLINE void *no_eintr_work(void *arg)
{
    int kind = (intptr_t)arg;
    for (unsigned seed = kind; running();) {
        spin(rand_r(&seed) % 600);
        CHECK(wait_briefly(kind) == 0, "%s: %m", names[kind]);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    start(argc, argv);
    epoll_fd = epoll_create1(0);
    CHECK(epoll_fd >= 0, "epoll_create1: %m");
    sem_init(&never_posted, 0, 0);
    pthread_t threads[COUNT(names)];
    for (intptr_t i = 0; i < COUNT(threads); i++)
        threads[i] = spawn(no_eintr_work, (void *)i);
    while (running())
        CHECK(usleep(50000) == 0, "sleeping main thread: %m");
    for (int i = 0; i < COUNT(threads); i++)
        join(threads[i]);
    return ok();
}
