/* Starts thousands of short threads that return, call pthread_exit or detach.
 * Each must run, and none may leave a mapping or a descriptor behind. */
#include "tests/hosts/host.h"

#include <semaphore.h>

static sem_t finished;

NOINLINE void *thread_churn_work(void *arg)
{
    spin((intptr_t)arg % 128 ? 50 : 8000);
    sem_post(&finished);
    if ((intptr_t)arg % 3 == 0)
        pthread_exit(arg);
    return arg;
}

static int mappings_and_descriptors(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    CHECK(maps, "cannot open /proc/self/maps: %m");
    int count = 0;
    for (int c; (c = getc(maps)) != EOF;)
        count += c == '\n';
    fclose(maps);
    for (int fd = 0; fd < 4096; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

int main(int argc, char **argv)
{
    start(argc, argv);
    sem_init(&finished, 0, 0);
    int before = mappings_and_descriptors();
    intptr_t total = 0;
    for (pthread_t batch[8]; running() || total < 2000; total += COUNT(batch)) {
        for (int i = 0; i < COUNT(batch); i++)
            batch[i] = spawn(thread_churn_work, (void *)(total + i));
        for (int i = 0; i < COUNT(batch); i++) {
            if (i % 2)
                CHECK(pthread_detach(batch[i]) == 0, "cannot detach");
            else
                CHECK(join(batch[i]) == (void *)(total + i), "wrong thread result");
        }
        for (int i = 0; i < COUNT(batch); i++)
            while (sem_wait(&finished) != 0) {
            }
    }
    int grown = mappings_and_descriptors() - before;
    CHECK(grown < 500, "%d more mappings and descriptors than before", grown);
    printf("%ld threads\n", (long)total);
    return ok();
}
