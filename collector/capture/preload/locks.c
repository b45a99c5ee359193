/* libpprofd-locks.so. Only a thread that has to wait reads the clock. It then notes its wait where
 * the holder will look when it unlocks. Every wait is the C library's own call, so timeouts,
 * cancellation and errors are as they were.
 *
 * To know that it must wait, a thread tries the lock first. A calm lock, which nobody has waited
 * for in a long time, is merely looked at. That costs less, but misses a race that is lost in the
 * next few instructions.
 *
 * The wrappers are macros so that each report is made from a function named after the call, which
 * is then the leaf of the stack. */
#include "collector/capture/lock_debt.h"
#include "collector/capture/preload/abi.h"
#include "collector/capture/preload/loaded.h"
#include "collector/capture/preload/lock_layout.h"
#include "collector/capture/preload/reports.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <string.h>
#include <threads.h>

enum {
    DEBT_INDEX_BITS = 13,
    QUIET_UNLOCKS = 1 << 16, /* that make a lock calm again */
    RAPID_UNLOCKS = 61,      /* that may pay together, where each takes less than the next */
    RAPID_NS = 1000,
};

// clang-format off
#define FUNCTIONS(X)                                                                               \
    X(pthread_mutex_lock) X(pthread_mutex_trylock) X(pthread_mutex_unlock)                         \
    X(pthread_rwlock_rdlock) X(pthread_rwlock_tryrdlock) X(pthread_rwlock_unlock)                  \
    X(pthread_rwlock_wrlock) X(pthread_rwlock_trywrlock) X(pthread_cond_wait)                      \
    X(pthread_cond_init) X(pthread_cond_destroy) X(pthread_cond_signal) X(pthread_cond_broadcast)  \
    X(sem_wait) X(mtx_lock) X(mtx_trylock) X(mtx_unlock) X(cnd_wait)

/* Those that take a deadline of some type, each with its wrapper and that wrapper's arguments. */
#ifdef __GLIBC__
#define CLOCK_FUNCTIONS(X, ...)                                                                    \
    X(pthread_mutex_clocklock, WRAP_MUTEX, (pthread_mutex_t *lock, __VA_ARGS__),                   \
      (lock, clock, deadline), IS_VALID(clock))                                                    \
    X(pthread_rwlock_clockrdlock, WRAP_READER, (pthread_rwlock_t *lock, __VA_ARGS__),              \
      (lock, clock, deadline), IS_VALID(clock))                                                    \
    X(pthread_rwlock_clockwrlock, WRAP_WRITER, (pthread_rwlock_t *lock, __VA_ARGS__),              \
      (lock, clock, deadline), IS_VALID(clock))                                                    \
    X(pthread_cond_clockwait, WRAP_CONDITION,                                                      \
      (pthread_cond_t *condition, pthread_mutex_t *lock, __VA_ARGS__),                             \
      (condition, lock, clock, deadline))                                                          \
    X(sem_clockwait, WRAP_SEMAPHORE, (sem_t *semaphore, __VA_ARGS__),                              \
      (semaphore, clock, deadline), IS_VALID(clock))
#else
#define CLOCK_FUNCTIONS(X, ...)
#endif

#define TIMED_FUNCTIONS(X, DEADLINE)                                                               \
    X(pthread_mutex_timedlock, WRAP_MUTEX, (pthread_mutex_t *lock, DEADLINE), (lock, deadline),    \
      IS_VALID(CLOCK_REALTIME))                                                                    \
    X(pthread_rwlock_timedrdlock, WRAP_READER, (pthread_rwlock_t *lock, DEADLINE),                 \
      (lock, deadline), IS_VALID(CLOCK_REALTIME))                                                  \
    X(pthread_rwlock_timedwrlock, WRAP_WRITER, (pthread_rwlock_t *lock, DEADLINE),                 \
      (lock, deadline), IS_VALID(CLOCK_REALTIME))                                                  \
    X(mtx_timedlock, WRAP_C11_MUTEX, (mtx_t *lock, DEADLINE), (lock, deadline),                    \
      IS_VALID(CLOCK_REALTIME))                                                                    \
    X(pthread_cond_timedwait, WRAP_CONDITION,                                                      \
      (pthread_cond_t *condition, pthread_mutex_t *lock, DEADLINE), (condition, lock, deadline))   \
    X(cnd_timedwait, WRAP_CONDITION, (cnd_t *condition, mtx_t *lock, DEADLINE),                    \
      (condition, lock, deadline))                                                                 \
    X(sem_timedwait, WRAP_SEMAPHORE, (sem_t *semaphore, DEADLINE), (semaphore, deadline),          \
      IS_VALID(CLOCK_REALTIME))                                                                    \
    CLOCK_FUNCTIONS(X, clockid_t clock, DEADLINE)

#define TIME64_FUNCTIONS(X) TIMED_FUNCTIONS(X, const struct timespec *deadline)
/* Where the C library has each twice, so do we: NAME_time32 has the plain symbol. */
#if HAS_TIME32
#define TIME32_FUNCTIONS(X) TIMED_FUNCTIONS(X, const struct timespec32 *deadline)
#else
#define TIME32_FUNCTIONS(X)
#endif

#define NEXT_VARIABLE(name, symbol)                                                                \
    static void *_Atomic next_##name;                                                              \
    static const char symbol_##name[] = symbol;
#define DECLARE(name) NEXT_VARIABLE(name, #name)
#define DECLARE_TIME64(name, ...) NEXT_VARIABLE(name, TIMED_SYMBOL(name))
#define DECLARE_TIME32(name, wrapper, parameters, ...)                                             \
    NEXT_VARIABLE(name##_time32, #name)                                                            \
    int name##_time32 parameters __asm__(#name);

FUNCTIONS(DECLARE)
TIME64_FUNCTIONS(DECLARE_TIME64)
TIME32_FUNCTIONS(DECLARE_TIME32)
// clang-format on

/* Whether any of those is not the C library's, and so may wait through syscall(). */
static _Atomic bool has_other_library;

static bool is_in_libc(const void *function)
{
    const struct link_map *const map = loaded_libc();
    return map && loaded_has_code(map, (uintptr_t)function);
}

/* An allocator may take a lock before our constructor has run. Only a look-up that failed would
 * allocate, and these cannot fail where a call can reach us. */
__attribute__((noinline, cold)) static void *find_next(void *_Atomic *next, const char *name)
{
    const int saved_errno = errno;
    const bool versioned = name_begins_with(name, "pthread_cond_") && !strstr(name, "clockwait");
    *next = versioned ? dlvsym(RTLD_NEXT, name, CONDITION_VERSION) : dlsym(RTLD_NEXT, name);
    if (!is_in_libc(*next))
        has_other_library = true;
    errno = saved_errno;
    return *next;
}

static inline void *get_next(void *_Atomic *next, const char *name)
{
    void *const known = atomic_load_explicit(next, memory_order_relaxed);
    return LIKELY(known) ? known : find_next(next, name);
}

#define NEXT(name) ((__typeof__(&(name)))get_next(&next_##name, symbol_##name))

/* Both by lock_index. No flag is set until every function has been found, which spares the common
 * path a test for that. A wait for any of a flag's locks clears it. */
static struct lock_debt debts[1 << DEBT_INDEX_BITS];
static _Atomic bool calm[1 << DEBT_INDEX_BITS];
static _Atomic bool all_found;
/* Of locks that are not calm, since this thread last met a wait. */
static THREAD_LOCAL uint32_t quiet_unlocks;
/* A mutex that this thread is passing through so fast that reading the clock would take longer. */
static THREAD_LOCAL struct {
    const void *lock;
    uint32_t unpaid_unlocks;
} rapid;

static inline uint32_t lock_index(const void *lock)
{
    return (uint32_t)(uintptr_t)lock * 0x9e3779b1U >> (32 - DEBT_INDEX_BITS);
}

static inline bool is_calm(const void *lock)
{
    return atomic_load_explicit(&calm[lock_index(lock)], memory_order_acquire);
}

static inline struct lock_debt *debt_of(const void *lock)
{
    return &debts[lock_index(lock)];
}

static uint8_t tag_of(const void *lock)
{
    return (uint8_t)hash_word((uintptr_t)lock);
}

/* The waiters did not come along. */
static void after_fork_in_child(void)
{
    for (size_t i = 0; i < COUNT_OF(debts); i++)
        if (debt_load(&debts[i]) != 0)
            debts[i].word = 0;
}

/* For library_prepare. It also shows the agent that this library is there. */
EXPORT void pprofd_private_lock_wrappers(void);
void pprofd_private_lock_wrappers(void)
{
#define FIND(name, ...) (void)NEXT(name);
#define FIND_TIME32(name, ...) (void)NEXT(name##_time32);
    FUNCTIONS(FIND)
    TIME64_FUNCTIONS(FIND)
    TIME32_FUNCTIONS(FIND_TIME32)
}

__attribute__((constructor)) static void on_load(void)
{
    pprofd_private_lock_wrappers();
    (void)dlerror();
    all_found = true;
    for (size_t i = 0; i < COUNT_OF(calm); i++)
        atomic_store_explicit(&calm[i], true, memory_order_release);
    pthread_atfork(NULL, NULL, after_fork_in_child);
}

/* A span of time to report, if its length is above 0. */
struct delay {
    int64_t ns;
    int64_t end_ns;
    uint32_t waiters;         /* that it is the sum of, if there are several */
    uint32_t earlier_unlocks; /* that it also pays for */
};

#define REPORT(kind, delay)                                                                        \
    ((delay).ns > 0 ? pprofd_private_waited(kind, (delay).ns, (delay).end_ns, (delay).waiters,     \
                                            1 + (delay).earlier_unlocks)                           \
                    : (void)0)

/* The flag is set only if it is needed, since a longjmp or a cancellation would leave it set. */
static int64_t delay_begin(void)
{
    pprofd_private_in_wrapped_wait = has_other_library;
    return pprofd_private_wait_clock();
}

static struct delay delay_since(int64_t since_ns)
{
    pprofd_private_in_wrapped_wait = false;
    const int64_t now_ns = since_ns > 0 ? pprofd_private_wait_clock() : 0;
    return (struct delay){now_ns - since_ns, now_ns, 0, 0};
}

struct wait {
    int64_t since_ns;       /* 0 if it is not being measured */
    struct lock_debt *debt; /* null if the holder will not hear of it */
};

__attribute__((noinline)) static struct wait wait_begin(const void *lock)
{
    const int64_t now_ns = delay_begin();
    if (now_ns <= 0)
        return (struct wait){0, NULL};
    int64_t unpaid_ns = 0;
    const bool joined = debt_join(debt_of(lock), tag_of(lock), now_ns, &unpaid_ns);
    atomic_thread_fence(memory_order_seq_cst); /* see calm_down */
    if (is_calm(lock))
        calm[lock_index(lock)] = false;
    quiet_unlocks = 0;
    if (unpaid_ns > 0)
        pprofd_private_wait_lost(unpaid_ns);
    return (struct wait){now_ns, joined ? debt_of(lock) : NULL};
}

__attribute__((noinline)) static struct delay wait_end(struct wait wait, bool acquired,
                                                       bool timed_out)
{
    const struct delay delay = delay_since(acquired || timed_out ? wait.since_ns : 0);
    if (wait.debt)
        debt_leave(wait.debt, wait.since_ns, delay.end_ns, acquired);
    else if (delay.ns > 0)
        pprofd_private_wait_lost(delay.ns);
    return delay;
}

/* With the two fences, either a new waiter sees the flag or this sees its debt. */
static void calm_down(const void *lock)
{
    calm[lock_index(lock)] = true;
    atomic_thread_fence(memory_order_seq_cst);
    if (debt_load(debt_of(lock)) != 0)
        calm[lock_index(lock)] = false;
}

__attribute__((noinline)) static struct delay pay(const void *lock, bool is_unasked_for)
{
    const uint64_t word = debt_load(debt_of(lock));
    const int64_t now_ns = debt_has_tag(word, tag_of(lock)) ? pprofd_private_wait_clock() : 0;
    if (now_ns <= 0)
        return (struct delay){0};
    const uint32_t unpaid = rapid.lock == lock ? rapid.unpaid_unlocks : 0;
    const bool is_rapid = now_ns - debt_released_ns(debt_of(lock)) < (1 + unpaid) * RAPID_NS;
    rapid.lock = is_rapid ? lock : NULL;
    rapid.unpaid_unlocks = 0;
    const uint32_t waiters = debt_sharers(debt_of(lock), now_ns);
    const int64_t owed_ns = debt_pay(debt_of(lock), tag_of(lock), now_ns);
    /* Which of those unlocks was slow is not known, but all that time a waiter was only waking. */
    if (unpaid > 0 && !is_rapid && is_unasked_for)
        return (struct delay){0};
    return (struct delay){owed_ns, now_ns, waiters, unpaid};
}

/* While the waiter that was woken last has yet to come back for the lock, nobody is held up by this
 * holder in particular. So a later unlock can pay for this one. */
static inline bool may_pay_later(const void *lock, uint64_t word, bool is_unasked_for)
{
    if (rapid.lock != lock || rapid.unpaid_unlocks == RAPID_UNLOCKS - 1 || !is_unasked_for ||
        debt_waiters(word) == 0)
        return false;
    rapid.unpaid_unlocks++;
    return true;
}

/* The C library refuses other deadlines, sometimes even when the lock is free. It takes a null one
 * as none, whatever its headers promise the compiler. */
static inline bool is_given(clockid_t clock, const void *deadline)
{
    __asm__("" : "+r"(deadline));
    return (clock == CLOCK_REALTIME || clock == CLOCK_MONOTONIC) && deadline;
}

#define IS_VALID(clock)                                                                            \
    (is_given(clock, deadline) && deadline->tv_nsec >= 0 && deadline->tv_nsec < SECOND_NS)

#define FOUND(name) ((__typeof__(&(name)))atomic_load_explicit(&next_##name, memory_order_relaxed))

/* Defines a wrapper that jumps on, and saves no registers. */
#define WRAP(name, parameters, arguments, is_simple, otherwise)                                    \
    EXPORT __attribute__((aligned(64))) int name parameters                                        \
    {                                                                                              \
        return LIKELY(is_calm(lock) && (is_simple)) ? FOUND(name) arguments : otherwise arguments; \
    }

/* These name their parameter `lock`. `attempt` gives `busy` if the call would have to wait. */
#define WRAP_LOCK(name, parameters, arguments, looks_free, valid, attempt, busy, timed_out,        \
                  reentered)                                                                       \
    __attribute__((noinline)) static int name##_contended parameters                               \
    {                                                                                              \
        const struct wait wait = wait_begin(lock);                                                 \
        const int result = NEXT(name) arguments;                                                   \
        const struct delay delay = wait_end(                                                       \
            wait, result == 0 ? !(reentered) : result == EOWNERDEAD, result == (timed_out));       \
        REPORT(PROFILE_BLOCK, delay);                                                              \
        return result;                                                                             \
    }                                                                                              \
    __attribute__((noinline)) static int name##_attempt parameters                                 \
    {                                                                                              \
        const int result = (valid) ? (attempt) : NEXT(name) arguments;                             \
        return LIKELY(result != (busy)) ? result : name##_contended arguments;                     \
    }                                                                                              \
    WRAP(name, parameters, arguments, looks_free, name##_attempt)

/* Trying one of the special kinds is not quite the same as locking it, so those are looked at.
 * The owner that is seen may be the caller, entering a recursive mutex again. */
#define WRAP_MUTEX(name, parameters, arguments, valid)                                             \
    WRAP_LOCK(name, parameters, arguments, MUTEX_IS_FREE(lock), valid,                             \
              LIKELY(!MUTEX_IS_SPECIAL(lock)) ? NEXT(pthread_mutex_trylock)(lock)                  \
              : MUTEX_HAS_OWNER(lock)         ? EBUSY                                              \
                                              : NEXT(name) arguments,                                      \
              EBUSY, ETIMEDOUT, MUTEX_IS_REENTERED(lock))

#define WRAP_C11_MUTEX(name, parameters, arguments, valid)                                         \
    WRAP_LOCK(name, parameters, arguments, MUTEX_IS_FREE(lock), valid, NEXT(mtx_trylock)(lock),    \
              thrd_busy, thrd_timedout, false)

#define WRAP_READER(name, parameters, arguments, valid)                                            \
    WRAP_LOCK(name, parameters, arguments, RWLOCK_ADMITS_READER(lock), valid,                      \
              NEXT(pthread_rwlock_tryrdlock)(lock), EBUSY, ETIMEDOUT, false)

#define WRAP_WRITER(name, parameters, arguments, valid)                                            \
    WRAP_LOCK(name, parameters, arguments, RWLOCK_IS_FREE(lock), valid,                            \
              NEXT(pthread_rwlock_trywrlock)(lock), EBUSY, ETIMEDOUT, false)

/* The stack is taken once the lock is free, so that nobody waits for that too. */
#define WRAP_UNLOCK(name, type, still_held, is_unasked_for)                                        \
    __attribute__((noinline)) static int name##_contended(type *lock)                              \
    {                                                                                              \
        if (quiet_unlocks == QUIET_UNLOCKS && all_found)                                           \
            calm_down(lock);                                                                       \
        quiet_unlocks = 0;                                                                         \
        const struct delay owed = (still_held) ? (struct delay){0} : pay(lock, is_unasked_for);    \
        const int result = NEXT(name)(lock);                                                       \
        REPORT(PROFILE_MUTEX, owed);                                                               \
        return result;                                                                             \
    }                                                                                              \
    __attribute__((noinline)) static int name##_watched(type *lock)                                \
    {                                                                                              \
        const uint64_t word = debt_load(debt_of(lock));                                            \
        return LIKELY((word == 0 ? ++quiet_unlocks < QUIET_UNLOCKS                                 \
                                 : may_pay_later(lock, word, is_unasked_for)) &&                   \
                      FOUND(name))                                                                 \
                   ? FOUND(name)(lock)                                                             \
                   : name##_contended(lock);                                                       \
    }                                                                                              \
    WRAP(name, (type * lock), (lock), true, name##_watched)

/* Waiting for a condition unlocks the mutex where we cannot see, so the holder pays first. */
#define WRAP_CONDITION(name, parameters, arguments)                                                \
    EXPORT int name parameters                                                                     \
    {                                                                                              \
        const struct delay owed = pay(lock, false);                                                \
        REPORT(PROFILE_MUTEX, owed);                                                               \
        const int64_t since_ns = delay_begin();                                                    \
        const int result = NEXT(name) arguments;                                                   \
        const struct delay delay = delay_since(since_ns);                                          \
        REPORT(PROFILE_BLOCK, delay);                                                              \
        return result;                                                                             \
    }

/* Code that was linked with no symbol versions finds our waits, which have today's layout, but
 * would find the C library's oldest form of the other calls. */
#define FORWARD(name, parameters, arguments)                                                       \
    EXPORT int name parameters                                                                     \
    {                                                                                              \
        return NEXT(name) arguments;                                                               \
    }

/* A semaphore is a cancellation point even when it need not be waited for. */
static bool try_semaphore(sem_t *semaphore)
{
    pthread_testcancel();
    const int saved_errno = errno;
    const bool taken = sem_trywait(semaphore) == 0;
    errno = saved_errno;
    return taken;
}

#define WRAP_SEMAPHORE(name, parameters, arguments, valid)                                         \
    EXPORT int name parameters                                                                     \
    {                                                                                              \
        if (!(valid))                                                                              \
            return NEXT(name) arguments;                                                           \
        if (try_semaphore(semaphore))                                                              \
            return 0;                                                                              \
        const int64_t since_ns = delay_begin();                                                    \
        const int result = NEXT(name) arguments;                                                   \
        const struct delay delay = delay_since(since_ns);                                          \
        REPORT(PROFILE_BLOCK, delay);                                                              \
        return result;                                                                             \
    }

// clang-format off
WRAP_MUTEX(pthread_mutex_lock, (pthread_mutex_t *lock), (lock), true)
WRAP_UNLOCK(pthread_mutex_unlock, pthread_mutex_t, MUTEX_IS_REENTERED(lock),
            MUTEX_IS_UNASKED_FOR(lock))

WRAP_READER(pthread_rwlock_rdlock, (pthread_rwlock_t *lock), (lock), true)
WRAP_WRITER(pthread_rwlock_wrlock, (pthread_rwlock_t *lock), (lock), true)
WRAP_UNLOCK(pthread_rwlock_unlock, pthread_rwlock_t, false, false)

WRAP_C11_MUTEX(mtx_lock, (mtx_t *lock), (lock), true)
WRAP_UNLOCK(mtx_unlock, mtx_t, MUTEX_IS_REENTERED(lock), MUTEX_IS_UNASKED_FOR(lock))

WRAP_CONDITION(pthread_cond_wait, (pthread_cond_t *condition, pthread_mutex_t *lock),
               (condition, lock))
FORWARD(pthread_cond_init, (pthread_cond_t *condition, const pthread_condattr_t *attributes),
        (condition, attributes))
FORWARD(pthread_cond_destroy, (pthread_cond_t *condition), (condition))
FORWARD(pthread_cond_signal, (pthread_cond_t *condition), (condition))
FORWARD(pthread_cond_broadcast, (pthread_cond_t *condition), (condition))
WRAP_CONDITION(cnd_wait, (cnd_t *condition, mtx_t *lock), (condition, lock))

WRAP_SEMAPHORE(sem_wait, (sem_t *semaphore), (semaphore), true)

#define WRAP_TIME64(name, wrapper, ...) wrapper(name, __VA_ARGS__)
#define WRAP_TIME32(name, wrapper, ...) wrapper(name##_time32, __VA_ARGS__)
TIME64_FUNCTIONS(WRAP_TIME64)
TIME32_FUNCTIONS(WRAP_TIME32)
// clang-format on
