/* Keeps many threads idle while two burn CPU. Every thread must start, and the
 * idle ones must wake only when told to. */
#include "tests/hosts/host.h"

#include <semaphore.h>

/* With 32-bit words, only 1,024 threads are sampled. */
#ifndef IDLE
#define IDLE (sizeof(long) == 8 ? 2000 : 1000)
#endif

static sem_t release;

static void *idle(void *arg)
{
    CHECK(sem_wait(&release) == 0, "an idle thread was woken: %m");
    return arg;
}

NOINLINE void *many_threads_work(void *arg)
{
    while (running())
        spin(1000);
    return arg;
}

int main(int argc, char **argv)
{
    static pthread_t threads[IDLE];
    start(argc, argv);
    sem_init(&release, 0, 0);
    pthread_attr_t attr;
    pthread_attr_init(&attr);
    pthread_attr_setstacksize(&attr, 128 << 10);
    for (intptr_t i = 0; i < IDLE; i++) {
        int error = pthread_create(&threads[i], &attr, idle, (void *)i);
        CHECK(error == 0, "thread %d: %s", (int)i, strerror(error));
    }
    run_threads(2, many_threads_work);
    for (int i = 0; i < IDLE; i++)
        sem_post(&release);
    for (intptr_t i = 0; i < IDLE; i++)
        CHECK(join(threads[i]) == (void *)i, "wrong result from thread %d", (int)i);
    return ok();
}
