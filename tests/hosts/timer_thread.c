/* Works only on a thread that the C library starts by itself, for a SIGEV_THREAD timer. */
#include "tests/hosts/host.h"

#include <semaphore.h>

static sem_t finished;

NOINLINE void timer_thread_work(union sigval value)
{
    while (running())
        spin(1000);
    CHECK(sem_post(value.sival_ptr) == 0, "sem_post: %m");
}

int main(int argc, char **argv)
{
    start(argc, argv);
    sem_init(&finished, 0, 0);
    struct sigevent event = {.sigev_notify = SIGEV_THREAD, .sigev_value.sival_ptr = &finished};
    event.sigev_notify_function = timer_thread_work;
    timer_t timer;
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0, "timer_create: %m");
    timer_settime(timer, 0, &(struct itimerspec){.it_value = {0, 1000}}, NULL);
    CHECK(sem_wait(&finished) == 0, "the sleeping main thread was woken: %m");
    return ok();
}
