/* Deadlocks over the kind of mutex that the argument names, with the main thread
 * caught up in it. One more thread waits on a condition, which has no owner. */
#include "tests/hosts/host.h"

static pthread_mutex_t accounts, ledger;
static pthread_barrier_t both_hold_one;

NOINLINE static void *transfer(void *unused)
{
    pthread_setname_np(pthread_self(), "transfer");
    pthread_mutex_lock(&accounts);
    pthread_barrier_wait(&both_hold_one);
    pthread_mutex_lock(&ledger);
    return unused;
}

NOINLINE static void *audit(void *unused)
{
    pthread_setname_np(pthread_self(), "audit");
    pthread_mutex_lock(&ledger);
    pthread_barrier_wait(&both_hold_one);
    pthread_mutex_timedlock(&accounts, &(struct timespec){.tv_sec = time(NULL) + 3600});
    return unused;
}

NOINLINE static void *await_condition(void *unused)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
    pthread_mutex_lock(&mutex);
    pthread_cond_wait(&condition, &mutex);
    return unused;
}

int main(int argc, char **argv)
{
    pthread_mutexattr_t kind;
    pthread_mutexattr_init(&kind);
    if (argc > 1 && strcmp(argv[1], "recursive") == 0)
        pthread_mutexattr_settype(&kind, PTHREAD_MUTEX_RECURSIVE);
    if (argc > 1 && strcmp(argv[1], "robust") == 0)
        pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
    if (argc > 1 && strcmp(argv[1], "shared") == 0)
        pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
    pthread_mutex_init(&accounts, &kind);
    pthread_mutex_init(&ledger, &kind);
    pthread_barrier_init(&both_hold_one, NULL, 3);
    spawn(await_condition, NULL);
    spawn(transfer, NULL);
    spawn(audit, NULL);
    pthread_barrier_wait(&both_hold_one);
    return pthread_mutex_lock(&ledger);
}
