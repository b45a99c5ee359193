/* The time that threads have spent waiting for a lock, and that no holder has yet been charged.
 *
 * With n waiters that began at times adding up to S, that is n * now - S. One word holds n, S and a
 * tag for the lock, so that a waiter's coming or going, or a holder's paying, is one exchange
 * however many wait. S wraps harmlessly. The word orders nothing else, and the lock itself orders
 * `released_ns` before the waiter that reads it, so every access is relaxed. */
#pragma once

#include "collector/base/common.h"

#include <stdatomic.h>

enum {
    DEBT_TICK_NS = 256, /* S then holds 600 hours */
    DEBT_WAITER_BITS = 12,
    DEBT_TAG_BITS = 8,
    DEBT_TIME_SHIFT = DEBT_WAITER_BITS + DEBT_TAG_BITS,
    DEBT_WAITERS_MAX = (1 << DEBT_WAITER_BITS) - 1,
};

/* Zero is nobody's. */
struct lock_debt {
    _Atomic uint64_t word;
    _Atomic int64_t released_ns;
    _Atomic int64_t began_ns; /* when the first of the present waiters, or departed ones, came */
};

static inline uint64_t debt_load(const struct lock_debt *debt)
{
    return atomic_load_explicit(&debt->word, memory_order_relaxed);
}

static inline int64_t debt_released_ns(const struct lock_debt *debt)
{
    return atomic_load_explicit(&debt->released_ns, memory_order_relaxed);
}

static inline bool debt_replace(struct lock_debt *debt, uint64_t word, uint64_t next)
{
    return atomic_compare_exchange_weak_explicit(&debt->word, &word, next, memory_order_relaxed,
                                                 memory_order_relaxed);
}

static inline uint64_t debt_waiters(uint64_t word)
{
    return word & DEBT_WAITERS_MAX;
}

static inline bool debt_has_tag(uint64_t word, uint8_t tag)
{
    return word != 0 && (uint8_t)(word >> DEBT_WAITER_BITS) == tag;
}

static inline uint64_t debt_time(int64_t ns)
{
    return (uint64_t)ns / DEBT_TICK_NS << DEBT_TIME_SHIFT;
}

/* Never negative, though threads read the clock in one order and get here in another. */
static inline int64_t debt_owed_ns(uint64_t word, int64_t now_ns)
{
    const uint64_t sum = word >> DEBT_TIME_SHIFT << DEBT_TIME_SHIFT;
    const int64_t ticks =
        (int64_t)(debt_waiters(word) * debt_time(now_ns) - sum) >> DEBT_TIME_SHIFT;
    return MAXIMUM(ticks, 0) * DEBT_TICK_NS;
}

/* False if the word is full, or in use for another lock. One that only holds what another lock's
 * departed waiters are owed is taken over, and `*unpaid_ns` is that time. */
static inline bool debt_join(struct lock_debt *debt, uint8_t tag, int64_t now_ns,
                             int64_t *unpaid_ns)
{
    for (;;) {
        const uint64_t word = debt_load(debt);
        const bool ours = debt_has_tag(word, tag);
        if (ours ? debt_waiters(word) == DEBT_WAITERS_MAX : debt_waiters(word) > 0)
            return false;
        const uint64_t base = ours ? word : (uint64_t)tag << DEBT_WAITER_BITS;
        if (debt_replace(debt, word, base + 1 + debt_time(now_ns))) {
            if (!ours)
                atomic_store_explicit(&debt->began_ns, now_ns, memory_order_relaxed);
            *unpaid_ns = ours ? 0 : debt_owed_ns(word, now_ns);
            return true;
        }
    }
}

/* A waiter that got the lock is owed only until its release: waking up is no holder's doing. One
 * that gave up leaves its time for the holder to pay. */
static inline void debt_leave(struct lock_debt *debt, int64_t since_ns, int64_t now_ns,
                              bool acquired)
{
    const int64_t released_ns = debt_released_ns(debt);
    const int64_t until_ns = MAXIMUM(since_ns, acquired ? released_ns : now_ns);
    uint64_t word, next;
    do {
        word = debt_load(debt);
        next = word - 1 - debt_time(until_ns);
        if (debt_waiters(word) <= 1 && (acquired || debt_owed_ns(next, now_ns) == 0))
            next = 0;
    } while (debt_waiters(word) > 0 && !debt_replace(debt, word, next));
}

/* How many threads the debt is the sum of, so that its share for each fits in the time over which
 * it arose. Those that gave up are no longer counted in the word, and may each have tried often. */
static inline uint32_t debt_sharers(const struct lock_debt *debt, int64_t now_ns)
{
    const uint64_t word = debt_load(debt);
    const int64_t began_ns = atomic_load_explicit(&debt->began_ns, memory_order_relaxed);
    const int64_t released_ns = debt_released_ns(debt);
    const int64_t span_ns = MAXIMUM(now_ns - MAXIMUM(began_ns, released_ns), 0) + DEBT_TICK_NS;
    const uint64_t fewest = (uint64_t)((debt_owed_ns(word, now_ns) + span_ns - 1) / span_ns);
    return (uint32_t)MINIMUM(MAXIMUM(debt_waiters(word), fewest), DEBT_WAITERS_MAX);
}

/* For the holder, just before it releases the lock. Returns what it owed. */
static inline int64_t debt_pay(struct lock_debt *debt, uint8_t tag, int64_t now_ns)
{
    for (;;) {
        const uint64_t word = debt_load(debt);
        if (!debt_has_tag(word, tag))
            return 0;
        const int64_t owed_ns = debt_owed_ns(word, now_ns);
        if (debt_replace(debt, word, debt_waiters(word) > 0 ? word + debt_time(owed_ns) : 0)) {
            atomic_store_explicit(&debt->released_ns, now_ns, memory_order_relaxed);
            return owed_ns;
        }
    }
}
