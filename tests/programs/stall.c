/* Stalls threads on a lock, and keeps memory, for as long as it is told. */
#include "tests/programs/commands.h"

#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>

enum { WAITERS = 3, BLOCKS_MAX = 64, BLOCK_BYTES = 1 << 20 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_t waiters[WAITERS];
static char *volatile blocks[BLOCKS_MAX];

NOINLINE void *wait_for_lock(void *unused)
{
    pthread_mutex_lock(&mutex);
    pthread_mutex_unlock(&mutex);
    return unused;
}

NOINLINE long hold(NO_ARGUMENT)
{
    pthread_mutex_lock(&mutex);
    for (int i = 0; i < WAITERS; i++)
        CHECK(pthread_create(&waiters[i], NULL, wait_for_lock, NULL) == 0, "no thread");
    return WAITERS;
}

NOINLINE long release(NO_ARGUMENT)
{
    pthread_mutex_unlock(&mutex);
    for (int i = 0; i < WAITERS; i++)
        pthread_join(waiters[i], NULL);
    return 0;
}

NOINLINE long keep(long count)
{
    for (long i = 0; i < count; i++) {
        blocks[i] = malloc(BLOCK_BYTES);
        memset(blocks[i], 1, BLOCK_BYTES);
    }
    return count * BLOCK_BYTES;
}

static long drop(NO_ARGUMENT)
{
    for (int i = 0; i < BLOCKS_MAX; i++) {
        free(blocks[i]);
        blocks[i] = NULL;
    }
    return 0;
}

/* The child takes the orders until it ends. */
static long child(NO_ARGUMENT)
{
    const pid_t pid = fork();
    return pid == 0 ? getpid() : waitpid(pid, NULL, 0);
}

static long die(NO_ARGUMENT)
{
    return raise(SIGKILL);
}

int main(void)
{
    static const struct command commands[] = {{"hold", hold}, {"release", release}, {"keep", keep},
                                              {"drop", drop}, {"child", child},     {"die", die}};
    return obey(commands, COUNT(commands));
}
