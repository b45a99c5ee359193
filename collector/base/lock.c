#include "collector/base/lock.h"

#include "collector/base/clock.h"
#include "collector/base/raw_syscall.h"

#include <limits.h>
#include <linux/futex.h>

enum { GIVE_WAY_NS_MAX = 100 * MILLISECOND_NS, GIVE_WAY_PAUSE_NS = 200 * MICROSECOND_NS };

static int64_t deadline_after(int64_t timeout_ns)
{
    return timeout_ns == NO_DEADLINE ? NO_DEADLINE : monotonic_ns() + timeout_ns;
}

/* False once the deadline has passed. */
static bool sleep_while(_Atomic uint32_t *word, uint32_t value, int64_t deadline_ns)
{
    const int64_t left_ns = deadline_ns - monotonic_ns();
    if (left_ns <= 0)
        return false;
    const struct timespec left = timespec_from_ns(left_ns);
    RAW_SYSCALL(SYS_futex, word, FUTEX_WAIT, value, deadline_ns == NO_DEADLINE ? NULL : &left);
    return true;
}

bool lock_take_within(struct lock *lock, int64_t timeout_ns)
{
    if (lock_try(lock))
        return true;
    const int64_t deadline_ns = deadline_after(timeout_ns);
    bool is_in_time = true;
    lock->waiting++;
    while (is_in_time &&
           atomic_exchange_explicit(&lock->state, LOCK_CONTENDED, memory_order_acquire))
        is_in_time = sleep_while(&lock->state, LOCK_CONTENDED, deadline_ns);
    lock->waiting--;
    return is_in_time;
}

void lock_take(struct lock *lock)
{
    lock_take_within(lock, NO_DEADLINE);
}

void lock_take_last(struct lock *lock)
{
    const struct timespec pause = timespec_from_ns(GIVE_WAY_PAUSE_NS);
    const int64_t deadline_ns = lock->waiting > 0 ? deadline_after(GIVE_WAY_NS_MAX) : 0;
    while (lock->waiting > 0 && monotonic_ns() < deadline_ns)
        RAW_SYSCALL(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, &pause, NULL);
    lock_take(lock);
}

void lock_release(struct lock *lock)
{
    if (atomic_exchange_explicit(&lock->state, LOCK_FREE, memory_order_release) == LOCK_CONTENDED)
        RAW_SYSCALL(SYS_futex, &lock->state, FUTEX_WAKE, 1);
}

bool counter_await(_Atomic uint32_t *counter, uint32_t value, int64_t timeout_ns)
{
    const int64_t deadline_ns = deadline_after(timeout_ns);
    for (;;) {
        const uint32_t seen = atomic_load_explicit(counter, memory_order_acquire);
        if ((int32_t)(seen - value) >= 0)
            return true;
        if (!sleep_while(counter, seen, deadline_ns))
            return false;
    }
}

void counter_publish(_Atomic uint32_t *counter, uint32_t value)
{
    atomic_store_explicit(counter, value, memory_order_release);
    RAW_SYSCALL(SYS_futex, counter, FUTEX_WAKE, INT_MAX);
}
