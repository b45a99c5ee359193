/* Waits in vain with each call that takes a time. A 32-bit C library has each of them twice. */
#include "tests/hosts/host.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/prctl.h>
#include <threads.h>

enum { WAIT_NS = 30000000, BILLION = 1000000000 };

static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER, own = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t written = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static mtx_t c11_held, c11_own;
static cnd_t c11_condition;
static sem_t semaphore;

static long long real_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (long long)now.tv_sec * BILLION + now.tv_nsec;
}

#define TIMES_OUT(expression)                                                                      \
    do {                                                                                           \
        const long long end_ns = real_ns() + WAIT_NS;                                              \
        const struct timespec end = {(time_t)(end_ns / BILLION), (long)(end_ns % BILLION)};        \
        CHECK((expression) && real_ns() >= end_ns, "%s", #expression);                             \
        (void)end;                                                                                 \
    } while (0)

static void *wait_for_each(void *unused)
{
    const clockid_t clock = CLOCK_REALTIME;
    sigset_t all;
    sigfillset(&all);
    CHECK(prctl(PR_SET_NAME, "waiter") == 0, "prctl: %m");
    pthread_mutex_lock(&own);
    (void)mtx_lock(&c11_own);
    TIMES_OUT(pthread_mutex_timedlock(&held, &end) == ETIMEDOUT);
    TIMES_OUT(pthread_mutex_clocklock(&held, clock, &end) == ETIMEDOUT);
    TIMES_OUT(pthread_rwlock_timedrdlock(&written, &end) == ETIMEDOUT);
    TIMES_OUT(pthread_rwlock_timedwrlock(&written, &end) == ETIMEDOUT);
    TIMES_OUT(pthread_rwlock_clockrdlock(&written, clock, &end) == ETIMEDOUT);
    TIMES_OUT(pthread_rwlock_clockwrlock(&written, clock, &end) == ETIMEDOUT);
    TIMES_OUT(pthread_cond_timedwait(&condition, &own, &end) == ETIMEDOUT);
    TIMES_OUT(pthread_cond_clockwait(&condition, &own, clock, &end) == ETIMEDOUT);
    TIMES_OUT(mtx_timedlock(&c11_held, &end) == thrd_timedout);
    TIMES_OUT(cnd_timedwait(&c11_condition, &c11_own, &end) == thrd_timedout);
    TIMES_OUT(sem_timedwait(&semaphore, &end) < 0 && errno == ETIMEDOUT);
    TIMES_OUT(sem_clockwait(&semaphore, clock, &end) < 0 && errno == ETIMEDOUT);
    TIMES_OUT(sigtimedwait(&all, NULL, &(struct timespec){0, WAIT_NS}) < 0 && errno == EAGAIN);
    return unused;
}

int main(void)
{
    pthread_t waiter;
    (void)mtx_init(&c11_held, mtx_timed);
    (void)mtx_init(&c11_own, mtx_plain);
    (void)cnd_init(&c11_condition);
    sem_init(&semaphore, 0, 0);
    pthread_mutex_lock(&held);
    pthread_rwlock_wrlock(&written);
    (void)mtx_lock(&c11_held);
    CHECK(pthread_create(&waiter, NULL, wait_for_each, NULL) == 0, "pthread_create");
    return pthread_join(waiter, NULL);
}
