/* Makes threads wait for one another on command.
 *
 * A thread may lose its CPU between reading the clock and beginning to wait, so a wait is known
 * only to lie between two bounds. */
#define COMMAND_RESULT int64_t
#include "tests/programs/hand_over.h"

#include <dlfcn.h>
#include <poll.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <threads.h>

enum { WAITERS = 2, HOLD_MICROS = 30000, BRIEF_MICROS = 150, BOUNDS_APART_PERCENT = 9 };
enum { UNLOCKS_PER_READING = 10000 };
enum {
    MUTEX,
    ROBUST,
    INHERITING,
    TIMED,
    READ,
    WRITE,
    C11,
    CONDITION,
    SEMAPHORE,
    TIMEOUT,
    RECURSIVE
};

struct wait {
    _Atomic pid_t tid; /* set just before it begins */
    _Atomic bool ended;
    int64_t deadline_ns;
    int64_t asleep_ns; /* by when it had begun */
};

static pthread_mutex_t mutex;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static mtx_t c11_mutex;
static sem_t semaphore;
static _Atomic int64_t least_ns, most_ns, wait_count;
static _Atomic int arrived;
static long way;
static int64_t hold_micros;

static int64_t now_ns(void)
{
    return (int64_t)(now() * 1e9);
}

static struct timespec after(int64_t micros)
{
    const int64_t ns = (int64_t)(seconds_on(CLOCK_REALTIME) * 1e9) + micros * 1000;
    return (struct timespec){.tv_sec = ns / 1000000000, .tv_nsec = ns % 1000000000};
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

NOINLINE static void *waiter(void *context)
{
    struct wait *const wait = context;
    wait->deadline_ns = now_ns() + hold_micros * 1000;
    const struct timespec soon = after(hold_micros), late = after(600000000);
    if (way == CONDITION)
        pthread_mutex_lock(&mutex);
    const int64_t since_ns = now_ns();
    wait->tid = gettid();
    const int result = way == TIMED       ? pthread_mutex_timedlock(&mutex, &late)
                       : way == TIMEOUT   ? pthread_mutex_timedlock(&mutex, &soon)
                       : way == READ      ? pthread_rwlock_rdlock(&rwlock)
                       : way == WRITE     ? pthread_rwlock_wrlock(&rwlock)
                       : way == C11       ? mtx_lock(&c11_mutex)
                       : way == CONDITION ? pthread_cond_wait(&condition, &mutex)
                       : way == SEMAPHORE ? sem_wait(&semaphore)
                                          : pthread_mutex_lock(&mutex);
    most_ns += now_ns() - since_ns;
    wait_count++;
    wait->ended = true;
    CHECK(result == (way == TIMEOUT ? ETIMEDOUT : 0), "the wait gave %d", result);
    if (way != TIMEOUT && way != SEMAPHORE)
        unlock();
    return NULL;
}

static bool is_asleep(pid_t tid)
{
    char path[64], text[128] = "";
    snprintf(path, sizeof path, "/proc/self/task/%d/stat", tid);
    const int fd = open(path, O_RDONLY);
    const bool asleep = read(fd, text, sizeof text - 1) > 0 && strstr(text, ") S ");
    close(fd);
    return asleep;
}

static pthread_t start_waiter(struct wait *wait)
{
    const pthread_t thread = spawn(waiter, wait);
    while (!wait->ended && !(wait->tid && is_asleep(wait->tid)))
        usleep(100);
    wait->asleep_ns = now_ns();
    return thread;
}

NOINLINE static void enter_again(void)
{
    CHECK(pthread_mutex_lock(&mutex) == 0 && pthread_mutex_unlock(&mutex) == 0, "cannot re-enter");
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
    struct wait waits[WAITERS] = {0};
    for (int i = 0; i < WAITERS; i++)
        threads[i] = start_waiter(&waits[i]);
    usleep((useconds_t)hold_micros);
    const int64_t held_ns = now_ns();
    for (int i = 0; i < WAITERS; i++) {
        const int64_t until_ns = way == TIMEOUT ? waits[i].deadline_ns : held_ns;
        least_ns += until_ns > waits[i].asleep_ns ? until_ns - waits[i].asleep_ns : 0;
        if (way == TIMEOUT)
            join(threads[i]);
        if (way == SEMAPHORE)
            sem_post(&semaphore);
    }
    if (way == CONDITION && pthread_mutex_lock(&mutex) == 0)
        pthread_cond_broadcast(&condition);
    if (way == RECURSIVE)
        enter_again();
    unlock();
    for (int i = 0; way != TIMEOUT && i < WAITERS; i++)
        join(threads[i]);
}

/* Holds for long enough to bring the bounds close, and returns the upper one. */
static int64_t contend(long chosen)
{
    way = chosen;
    make_mutex(way == RECURSIVE ? PTHREAD_MUTEX_RECURSIVE : PTHREAD_MUTEX_NORMAL, way == ROBUST,
               way == INHERITING ? PTHREAD_PRIO_INHERIT : 0);
    int64_t missing_ns = 0;
    for (int round = 0; round < 2 || missing_ns > 0; round++) {
        /* Twice over, since this round will widen the bounds about as much as the last. */
        hold_micros = HOLD_MICROS + (missing_ns > 0 ? 2 * missing_ns / WAITERS / 1000 : 0);
        holder();
        missing_ns = (most_ns - least_ns) * 100 / BOUNDS_APART_PERCENT - least_ns;
    }
    return most_ns;
}

static int64_t least(NO_ARGUMENT)
{
    return least_ns;
}

static int64_t waits(NO_ARGUMENT)
{
    return wait_count;
}

static int64_t use_alone(long count)
{
    for (long i = 0; i < count; i++)
        CHECK(pthread_mutex_lock(&mutex) == 0 && pthread_mutex_unlock(&mutex) == 0, "at %ld", i);
    return 0;
}

/* Waits far more often than waits are kept. Returns the upper bound. */
NOINLINE static int64_t flood(long milliseconds)
{
    prctl(PR_SET_TIMERSLACK, 1);
    const int64_t since_ns = now_ns();
    for (; most_ns < milliseconds * INT64_C(1000000); most_ns = now_ns() - since_ns) {
        const struct timespec soon = after(BRIEF_MICROS);
        CHECK(sem_timedwait(&semaphore, &soon) < 0 && errno == ETIMEDOUT, "sem_timedwait: %m");
        least_ns += BRIEF_MICROS * 1000L;
        wait_count++;
    }
    return most_ns;
}

static _Atomic enum { NOT_DETAINED, DETAINED, DISMISSED } detention;
static int64_t rapid_unlocks;

static void detain(int signal_number)
{
    (void)signal_number;
    for (detention = DETAINED; detention == DETAINED;)
        poll(NULL, 0, 5);
    detention = NOT_DETAINED;
}

NOINLINE static void hold_rapidly(long cpu_milliseconds)
{
    const double until = seconds_on(CLOCK_THREAD_CPUTIME_ID) + (double)cpu_milliseconds / 1e3;
    while (seconds_on(CLOCK_THREAD_CPUTIME_ID) < until)
        for (int i = 0; i < UNLOCKS_PER_READING; i++, rapid_unlocks++) {
            pthread_mutex_lock(&mutex);
            pthread_mutex_unlock(&mutex);
        }
}

NOINLINE static void hold_slowly(const struct wait *wait)
{
    pthread_mutex_lock(&mutex);
    const int64_t since_ns = now_ns();
    detention = DISMISSED;
    while (detention != NOT_DETAINED || !is_asleep(wait->tid))
        usleep(100);
    usleep(HOLD_MICROS);
    least_ns = now_ns() - since_ns;
    CHECK(pthread_mutex_unlock(&mutex) == 0, "pthread_mutex_unlock");
}

/* One thread waits through many rapid holds and then a slow one. A signal handler keeps it from
 * trying again until the slow one, as if it had been woken and had no CPU. Returns how long the
 * rapid ones took. */
static int64_t hammer(long cpu_milliseconds)
{
    way = MUTEX;
    make_mutex(PTHREAD_MUTEX_NORMAL, 0, 0);
    pthread_mutex_lock(&mutex);
    struct wait wait = {0};
    const pthread_t thread = start_waiter(&wait);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = detain}, NULL);
    pthread_kill(thread, SIGUSR1);
    while (detention != DETAINED)
        usleep(100);
    const int64_t since_ns = now_ns();
    pthread_mutex_unlock(&mutex);
    hold_rapidly(cpu_milliseconds);
    const int64_t rapid_ns = now_ns() - since_ns;
    hold_slowly(&wait);
    join(thread);
    return rapid_ns;
}

static int64_t unlocks(NO_ARGUMENT)
{
    return rapid_unlocks;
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
#ifdef __GLIBC__
    CHECK(pthread_mutex_clocklock(&mutex, CLOCK_BOOTTIME, &past) == EINVAL, "took any clock");
    CHECK(pthread_rwlock_timedrdlock(&rwlock, &invalid) == EINVAL, "took any deadline");
#else
    CHECK(pthread_rwlock_timedrdlock(&rwlock, &invalid) == 0, "refused a free lock");
    pthread_rwlock_unlock(&rwlock);
#endif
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

static int64_t reenter(long depth)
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

static int64_t check_semantics(NO_ARGUMENT)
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

static int64_t from_plugin(NO_ARGUMENT)
{
    void *const plugin = dlopen(getenv("PLUGIN"), RTLD_NOW);
    CHECK(plugin, "%s", dlerror());
    return ((int (*)(void))dlsym(plugin, "use_condition"))();
}

#if defined __x86_64__ && defined __GLIBC__
int old_timedwait(pthread_cond_t *, pthread_mutex_t *, const struct timespec *);
__asm__(".symver old_timedwait, pthread_cond_timedwait@GLIBC_2.2.5");

/* The old layout is one pointer, which its first use sets. */
static int64_t old_condition(NO_ARGUMENT)
{
    static void *words[sizeof(pthread_cond_t) / sizeof(void *)];
    make_mutex(PTHREAD_MUTEX_NORMAL, 0, 0);
    pthread_mutex_lock(&mutex);
    CHECK(old_timedwait((void *)words, &mutex, &(struct timespec){0}) == ETIMEDOUT, "no timeout");
    return (uintptr_t)words[0] > 4096 && !words[1];
}
#else
static int64_t old_condition(NO_ARGUMENT)
{
    return 1;
}
#endif

int main(void)
{
    const struct command commands[] = {
        {"reenter", reenter},
        {"contend", contend},
        {"least", least},
        {"waits", waits},
        {"use_alone", use_alone},
        {"fork", hand_to_child},
        {"leave", leave},
        {"plugin", from_plugin},
        {"flood", flood},
        {"hammer", hammer},
        {"unlocks", unlocks},
        {"semantics", check_semantics},
        {"old_condition", old_condition},
    };
    mtx_init(&c11_mutex, mtx_plain);
    sem_init(&semaphore, 0, 0);
    return obey(commands, COUNT(commands));
}
