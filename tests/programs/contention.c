/* Makes threads wait for one another on command. Each command returns the nanoseconds waited, as
 * the waiters measured them. */
#include "tests/programs/commands.h"

#include <semaphore.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <threads.h>

enum { WAITERS = 2, HOLD_MICROS = 30000, ROUNDS = 4 };
enum { MUTEX, ROBUST, INHERITING, TIMED, READ, WRITE, C11, CONDITION, SEMAPHORE, TIMEOUT };

static pthread_mutex_t mutex;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static mtx_t c11_mutex;
static sem_t semaphore;
static _Atomic long waited_ns, released_ns, owed_ns;
static _Atomic int arrived;
static long way;

static long now_ns(void)
{
    return (long)(now() * 1e9);
}

static struct timespec after(long micros)
{
    const long ns = (long)(seconds_on(CLOCK_REALTIME) * 1e9) + micros * 1000;
    return (struct timespec){ns / 1000000000, ns % 1000000000};
}

static void make_mutex(int type, int robust, int protocol)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_settype(&attributes, type);
    pthread_mutexattr_setrobust(&attributes, robust);
    pthread_mutexattr_setprotocol(&attributes, protocol);
    CHECK(pthread_mutex_init(&mutex, &attributes) == 0, "pthread_mutex_init");
}

static int unlock(void)
{
    if (way == READ || way == WRITE)
        return pthread_rwlock_unlock(&rwlock);
    return way == C11 ? mtx_unlock(&c11_mutex) : pthread_mutex_unlock(&mutex);
}

NOINLINE static void *waiter(void *unused)
{
    const struct timespec soon = after(HOLD_MICROS / 3), late = after(60000000);
    if (way == CONDITION)
        pthread_mutex_lock(&mutex);
    const long since_ns = now_ns();
    arrived++;
    const int result = way == TIMED       ? pthread_mutex_timedlock(&mutex, &late)
                       : way == TIMEOUT   ? pthread_mutex_timedlock(&mutex, &soon)
                       : way == READ      ? pthread_rwlock_rdlock(&rwlock)
                       : way == WRITE     ? pthread_rwlock_wrlock(&rwlock)
                       : way == C11       ? mtx_lock(&c11_mutex)
                       : way == CONDITION ? pthread_cond_wait(&condition, &mutex)
                       : way == SEMAPHORE ? sem_wait(&semaphore)
                                          : pthread_mutex_lock(&mutex);
    const long until_ns = now_ns();
    CHECK(result == (way == TIMEOUT ? ETIMEDOUT : 0), "the wait gave %d", result);
    if (way != TIMEOUT && way != SEMAPHORE)
        unlock();
    waited_ns += until_ns - since_ns;
    owed_ns += (way == TIMEOUT ? until_ns : released_ns) - since_ns;
    return unused;
}

NOINLINE static void holder(void)
{
    if (way == READ)
        pthread_rwlock_wrlock(&rwlock);
    else if (way == WRITE)
        pthread_rwlock_rdlock(&rwlock);
    else if (way == C11)
        mtx_lock(&c11_mutex);
    else if (way != CONDITION)
        pthread_mutex_lock(&mutex);
    pthread_t threads[WAITERS];
    arrived = 0;
    for (int i = 0; i < WAITERS; i++) {
        threads[i] = spawn(waiter, NULL);
        while (arrived <= i)
            usleep(100);
    }
    usleep(HOLD_MICROS);
    for (int i = 0; way == TIMEOUT && i < WAITERS; i++)
        join(threads[i]);
    if (way == CONDITION && pthread_mutex_lock(&mutex) == 0)
        pthread_cond_broadcast(&condition);
    for (int i = 0; way == SEMAPHORE && i < WAITERS; i++)
        sem_post(&semaphore);
    released_ns = now_ns();
    unlock();
    for (int i = 0; way != TIMEOUT && i < WAITERS; i++)
        join(threads[i]);
}

static long contend(long chosen)
{
    way = chosen;
    make_mutex(PTHREAD_MUTEX_NORMAL, way == ROBUST, way == INHERITING ? PTHREAD_PRIO_INHERIT : 0);
    for (int i = 0; i < ROUNDS; i++)
        holder();
    return waited_ns;
}

/* Of the time waited, the part before the holder let go. */
static long owed(NO_ARGUMENT)
{
    return owed_ns;
}

static long in_child(long chosen)
{
    const pid_t child = fork();
    if (child == 0)
        exit(contend(chosen) <= 0);
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0, "the child failed");
    return child;
}

/* Two threads pass a turn back and forth, far more often than waits are kept. */
NOINLINE static void *rally(void *side)
{
    static sem_t turns[2];
    if (side)
        sem_post(&turns[0]);
    for (long i = 0; i < way; i++) {
        const long since_ns = now_ns();
        sem_wait(&turns[(long)side]);
        waited_ns += now_ns() - since_ns;
        spin(30);
        sem_post(&turns[!side]);
    }
    return NULL;
}

static long flood(long count)
{
    way = count;
    run_threads(2, rally);
    return waited_ns;
}

static void *die_holding(void *unused)
{
    pthread_mutex_lock(&mutex);
    arrived = 1;
    usleep(HOLD_MICROS);
    return unused;
}

static void check_mutexes(void)
{
    const struct timespec past = {0}, invalid = {.tv_nsec = -1};
    make_mutex(PTHREAD_MUTEX_ERRORCHECK, 0, 0);
    CHECK(pthread_mutex_unlock(&mutex) == EPERM, "unlocked a free mutex");
    CHECK(pthread_mutex_clocklock(&mutex, CLOCK_BOOTTIME, &past) == EINVAL, "took any clock");
    CHECK(pthread_rwlock_timedrdlock(&rwlock, &invalid) == EINVAL, "took any deadline");
    CHECK(pthread_mutex_timedlock(&mutex, &past) == 0, "a free mutex timed out");
    CHECK(pthread_mutex_lock(&mutex) == EDEADLK, "no deadlock was found");
    CHECK(pthread_cond_timedwait(&condition, &mutex, &past) == ETIMEDOUT, "no timeout");

    make_mutex(PTHREAD_MUTEX_RECURSIVE, PTHREAD_MUTEX_ROBUST, 0);
    arrived = 0;
    const pthread_t owner = spawn(die_holding, NULL);
    while (!arrived)
        usleep(100);
    CHECK(pthread_mutex_lock(&mutex) == EOWNERDEAD, "the owner's death was hidden");
    pthread_mutex_unlock(&mutex);
    for (int i = 0; i < 2; i++)
        CHECK(pthread_mutex_lock(&mutex) == ENOTRECOVERABLE, "the mutex recovered");
    join(owner);
}

static long reenter(long depth)
{
    make_mutex(PTHREAD_MUTEX_RECURSIVE, PTHREAD_MUTEX_ROBUST, 0);
    for (long i = 0; i < 2 * depth; i++)
        CHECK((i < depth ? pthread_mutex_lock : pthread_mutex_unlock)(&mutex) == 0, "at %ld", i);
    return 0;
}

static void *cancel_self(void *in_condition)
{
    pthread_cancel(pthread_self());
    pthread_mutex_lock(&mutex);
    arrived = 1;
    if (in_condition)
        pthread_cond_wait(&condition, &mutex);
    sem_post(&semaphore);
    sem_wait(&semaphore);
    return NULL;
}

static long check_semantics(NO_ARGUMENT)
{
    const struct timespec past = {0};
    check_mutexes();
    CHECK(sem_timedwait(&semaphore, &past) < 0 && errno == ETIMEDOUT, "sem_timedwait: %m");
    for (long i = 0; i < 2; i++) {
        make_mutex(PTHREAD_MUTEX_NORMAL, 0, 0);
        arrived = 0;
        CHECK(join(spawn(cancel_self, (void *)i)) == PTHREAD_CANCELED && arrived, "cancellation");
        CHECK(pthread_mutex_trylock(&mutex) == EBUSY, "the mutex was not taken again");
    }
    return 0;
}

#ifdef __x86_64__
int old_timedwait(pthread_cond_t *, pthread_mutex_t *, const struct timespec *);
__asm__(".symver old_timedwait, pthread_cond_timedwait@GLIBC_2.2.5");

/* The old layout is one pointer, which its first use sets. */
static long old_condition(NO_ARGUMENT)
{
    static void *words[sizeof(pthread_cond_t) / sizeof(void *)];
    make_mutex(PTHREAD_MUTEX_NORMAL, 0, 0);
    pthread_mutex_lock(&mutex);
    CHECK(old_timedwait((void *)words, &mutex, &(struct timespec){0}) == ETIMEDOUT, "no timeout");
    return (uintptr_t)words[0] > 4096 && !words[1];
}
#else
static long old_condition(NO_ARGUMENT)
{
    return 1;
}
#endif

int main(void)
{
    const struct command commands[] = {
        {"reenter", reenter},
        {"contend", contend},
        {"owed", owed},
        {"in_child", in_child},
        {"flood", flood},
        {"semantics", check_semantics},
        {"old_condition", old_condition},
    };
    mtx_init(&c11_mutex, mtx_plain);
    sem_init(&semaphore, 0, 0);
    return obey(commands, COUNT(commands));
}
