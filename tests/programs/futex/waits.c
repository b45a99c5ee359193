/* Waits once, for a time that it bounds itself, in each way that the kernel's futexes have. */
#include "tests/programs/commands.h"
#include "tests/programs/futex/sleeping.h"

#include <linux/futex.h>
#include <semaphore.h>
#include <setjmp.h>
#include <stdatomic.h>

enum way {
    WAIT,
    BITSET,
    TIMEOUT,
    INTERRUPTED,
    PRIORITY,
    PRIORITY2,
    REQUEUE,
    VECTOR,
    NEW_WAIT,
    WRAPPED
};
enum { WAITV_CALL = 449, WAIT_CALL = 455, LOCK_PI2 = 13, SIZE_32 = 2, HOLD_NS = 30000000 };

static _Atomic uint32_t word, priority_lock;
static _Atomic pid_t waiter_tid;
static sem_t semaphore;

static long futex(_Atomic uint32_t *address, int operation, long value, const void *timeout)
{
    return syscall(SYS_futex, address, operation | FUTEX_PRIVATE_FLAG, value, timeout,
                   &priority_lock, operation == FUTEX_CMP_REQUEUE_PI ? 0 : FUTEX_BITSET_MATCH_ANY);
}

/* The word is the second of two. */
static long wait_for_vector(uint64_t value)
{
    const struct {
        uint64_t value, address;
        uint32_t flags, reserved;
    } vector[] = {{0, (uintptr_t)&priority_lock, SIZE_32 | FUTEX_PRIVATE_FLAG, 0},
                  {value, (uintptr_t)&word, SIZE_32 | FUTEX_PRIVATE_FLAG, 0}};
    return syscall(WAITV_CALL, vector, 2L, 0L, NULL, 0L);
}

static long wait_by_new_call(long value)
{
    return syscall(WAIT_CALL, &word, value, 1L, SIZE_32 | FUTEX_PRIVATE_FLAG, NULL, 0L);
}

static bool wait_as_expected(enum way way)
{
    switch (way) {
    case TIMEOUT:
        return futex(&word, FUTEX_WAIT, 0, &(struct timespec){0, HOLD_NS}) == -1 &&
               errno == ETIMEDOUT;
    case INTERRUPTED:
        return futex(&word, FUTEX_WAIT, 0, NULL) == -1 && errno == EINTR;
    case PRIORITY:
    case PRIORITY2:
        return futex(&priority_lock, way == PRIORITY ? FUTEX_LOCK_PI : LOCK_PI2, 0, NULL) == 0;
    case REQUEUE:
        return futex(&word, FUTEX_WAIT_REQUEUE_PI, 0, NULL) == 0;
    case VECTOR:
        return wait_for_vector(0) == 1;
    case NEW_WAIT:
        return wait_by_new_call(0) == 0;
    case WRAPPED:
        return sem_wait(&semaphore) == 0;
    default:
        return futex(&word, way == WAIT ? FUTEX_WAIT : FUTEX_WAIT_BITSET, 0, NULL) == 0 &&
               errno == EDOM;
    }
}

NOINLINE static void *waiter(void *way)
{
    waiter_tid = gettid();
    const double before = now();
    errno = EDOM;
    CHECK(wait_as_expected((enum way)(long)way), "the wait ended with %m");
    return (void *)(long)((now() - before) * 1e9);
}

static void do_nothing(int number)
{
    (void)number;
}

static bool kernel_lacks(enum way way)
{
    const long result = way == VECTOR      ? wait_for_vector(1)
                        : way == NEW_WAIT  ? wait_by_new_call(1)
                        : way == PRIORITY2 ? futex(NULL, LOCK_PI2, 0, NULL)
                                           : 0;
    return result < 0 && (errno == ENOSYS || errno == EPERM);
}

static void end_wait(enum way way, pthread_t thread)
{
    if (way == INTERRUPTED)
        pthread_kill(thread, SIGUSR1);
    else if (way == PRIORITY || way == PRIORITY2)
        futex(&priority_lock, FUTEX_UNLOCK_PI, 0, NULL);
    else if (way == REQUEUE)
        futex(&word, FUTEX_CMP_REQUEUE_PI, 1, NULL);
    else if (way == WRAPPED && sem_post(&semaphore) == 0)
        futex((_Atomic uint32_t *)&semaphore, FUTEX_WAKE, 1, NULL);
    else
        futex(&word, FUTEX_WAKE, 1, NULL);
}

/* Returns the longest that the wait can have been, or -1. */
static long contend(long way)
{
    if (kernel_lacks((enum way)way))
        return -1;
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = do_nothing}, NULL);
    sem_init(&semaphore, 0, 0);
    priority_lock = way == PRIORITY || way == PRIORITY2 ? (uint32_t)gettid() : 0;
    const pthread_t thread = spawn(waiter, (void *)way);
    if (way == TIMEOUT)
        return (long)join(thread);
    while (!waiter_tid)
        usleep(1000);
    await_sleep(waiter_tid, way == VECTOR ? WAITV_CALL : way == NEW_WAIT ? WAIT_CALL : SYS_futex);
    usleep(HOLD_NS / 1000);
    end_wait((enum way)way, thread);
    return (long)join(thread);
}

static sigjmp_buf way_out;

static void jump_out(int number)
{
    siglongjmp(way_out, number);
}

static void *interrupt_main_thread(void *unused)
{
    while (!waiter_tid)
        usleep(1000);
    await_sleep(getpid(), SYS_futex);
    tgkill(getpid(), getpid(), SIGUSR1);
    return unused;
}

static long wait_after_jump(NO_ARGUMENT)
{
    signal(SIGUSR1, jump_out);
    sem_init(&semaphore, 0, 0);
    if (!sigsetjmp(way_out, true)) {
        pthread_detach(spawn(interrupt_main_thread, NULL));
        waiter_tid = gettid();
        for (;;)
            sem_wait(&semaphore);
    }
    return (long)waiter((void *)TIMEOUT);
}

static long least(NO_ARGUMENT)
{
    return HOLD_NS;
}

static long return_at_once(NO_ARGUMENT)
{
    CHECK(futex(&word, FUTEX_WAIT, 1, NULL) == -1 && errno == EAGAIN, "another value: %m");
    CHECK(futex(&word, FUTEX_WAIT_BITSET, 1, NULL) == -1 && errno == EAGAIN, "bitset: %m");
    CHECK(kernel_lacks(VECTOR) || errno == EAGAIN, "vector: %m");
    CHECK(futex(NULL, FUTEX_LOCK_PI, 0, NULL) == -1 && errno == EFAULT, "no address: %m");
    CHECK(futex(&word, FUTEX_WAIT, 0, &(struct timespec){0, -1}) == -1 && errno == EINVAL,
          "bad timeout: %m");
    errno = EDOM;
    CHECK(futex(&word, FUTEX_WAKE, 1, NULL) == 0 && errno == EDOM, "wake: %m");
    CHECK(futex(&priority_lock, FUTEX_LOCK_PI, 0, NULL) == 0 && errno == EDOM, "free lock: %m");
    CHECK(futex(&priority_lock, FUTEX_LOCK_PI, 0, NULL) == -1 && errno == EDEADLK, "own lock: %m");
    return 0;
}

int main(void)
{
    const struct command commands[] = {{"contend", contend},
                                       {"wait_after_jump", wait_after_jump},
                                       {"least", least},
                                       {"return_at_once", return_at_once}};
    return obey(commands, COUNT(commands));
}
