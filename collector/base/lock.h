/* A lock and a counter to wait on, made of futexes. Unlike pthread's, they are not cancellation
 * points, keep errno, cannot be wrapped, and let a host's thread give up at a deadline. They work
 * in memory that processes share. */
#pragma once

#include "collector/base/common.h"

#include <stdatomic.h>

#define NO_DEADLINE INT64_MAX

/* Zero is unlocked. Taking it acquires, and releasing it releases. */
struct lock {
    _Atomic uint32_t state;
    _Atomic uint32_t waiting; /* threads that want it; a hint, which orders nothing */
};

enum { LOCK_FREE, LOCK_HELD, LOCK_CONTENDED };

static inline bool lock_try(struct lock *lock)
{
    uint32_t expected = LOCK_FREE;
    return atomic_compare_exchange_strong_explicit(&lock->state, &expected, LOCK_HELD,
                                                   memory_order_acquire, memory_order_relaxed);
}

/* For a lock that is only ever tried: makes no system call. */
static inline void lock_release_tried(struct lock *lock)
{
    atomic_store_explicit(&lock->state, LOCK_FREE, memory_order_release);
}

/* For the profiler's own threads. */
void lock_take(struct lock *lock);
bool lock_take_within(struct lock *lock, int64_t timeout_ns);
void lock_release(struct lock *lock);
/* The lock is not fair, so a thread that always has more to do would keep the others out. It takes
 * the lock with this, which lets those that are waiting go first, for a bounded time. */
void lock_take_last(struct lock *lock);

/* Waits until a counter, which may wrap, has reached `value`. */
bool counter_await(_Atomic uint32_t *counter, uint32_t value, int64_t timeout_ns);
void counter_publish(_Atomic uint32_t *counter, uint32_t value);
