/* One thread's part of the channel, and the arithmetic that keeps its CPU total true.
 *
 * A thread that was started through our wrappers claims a slot and gives it back itself. Any other
 * is "foreign": the gatherer finds it in /proc, and has its slot claimed and freed by errands.
 *
 * A timer first expires at a random point of its period, so the periods that have fallen due are
 * an unbiased measure of the thread's CPU time, however short its life. The kernel looks at timers
 * only on its tick, so some are delivered late and the last few never. `expired_ns` adds up those
 * delivered; `charged_ns` is what has been put in profiles, by a sample or as [unsampled]. Whoever
 * raises it owns the difference, so nothing is counted twice. */
#pragma once

#include "collector/base/clock.h"
#include "collector/base/lock.h"
#include "collector/channel/kind.h"
#include "collector/channel/ring.h"
#include "collector/channel/span.h"

enum { NO_TIMER = -1 };

enum thread_state {
    THREAD_FREE,
    THREAD_STARTING,
    THREAD_LIVE,
    THREAD_ENDED, /* it could not clean up after itself */
};

struct thread_slot {
    /* Stored with release once the fields below are set. */
    _Alignas(64) _Atomic uint32_t state;
    _Atomic int timer;
    _Atomic pid_t tid;
    /* Keeps others off the timer while it is started, settled or removed. */
    struct lock lock;
    _Atomic uint8_t foreign;
    _Atomic uint8_t stack_wanted; /* by the gatherer: its next timer signal is to answer */
    _Atomic uint32_t labels;      /* its present set, stored with release after the set's text */
    struct ring_positions ring;
    _Atomic uint64_t name[THREAD_NAME_MAX / sizeof(uint64_t)];
    /* The bounds of its stack. `stack_high` is stored last, with release, and is 0 until they are
     * known. */
    _Atomic uint64_t stack_low;
    _Atomic uint64_t stack_high;
    _Atomic uint64_t start_address; /* of the function that it began in, or 0 */
    _Atomic uint64_t handle;        /* its pthread_t; a foreign thread's first sample tells it */

    /* These are totals that only grow, so relaxed order is enough. */
    _Atomic int64_t period_ns;
    _Atomic int64_t expired_ns;
    _Atomic int64_t charged_ns;
    _Atomic int64_t lost_ns; /* this and the next are charged, but in no ring */
    _Atomic int64_t unsampled_ns;
    _Atomic int64_t first_expiry_ns; /* on its CPU clock; this and the next change under `lock` */
    _Atomic int64_t charged_before_ns;

    _Atomic uint64_t span[SPAN_WORDS]; /* from pprofd_span_set */
};

/* Only for its own thread. A signal handler that interrupts this finds no span, and never half of
 * one. */
static inline void slot_set_span(struct thread_slot *slot, const struct trace_span *span)
{
    atomic_store_explicit(&slot->span[SPAN_WORDS - 1], 0, memory_order_relaxed);
    for (size_t i = 0; i < SPAN_WORDS; i++)
        atomic_store_explicit(&slot->span[i], span->words[i], memory_order_release);
}

/* Its thread must be standing still. */
static inline struct trace_span slot_span(const struct thread_slot *slot)
{
    struct trace_span span;
    for (size_t i = SPAN_WORDS; i-- > 0;)
        span.words[i] = atomic_load_explicit(&slot->span[i], memory_order_acquire);
    return span_is_set(&span) ? span : (struct trace_span){0};
}

static inline uint32_t slot_state(const struct thread_slot *slot)
{
    return atomic_load_explicit(&slot->state, memory_order_acquire);
}

/* The gatherer calls these too, so no value in the slot may make them overflow or spin. */

/* Raises what is charged to `total_ns`, and returns what that added. */
static inline int64_t slot_charge(struct thread_slot *slot, int64_t total_ns)
{
    enum { TRIES_MAX = 8 };
    int64_t charged_ns = atomic_load_explicit(&slot->charged_ns, memory_order_relaxed);
    for (int i = 0; i < TRIES_MAX && charged_ns >= 0 && charged_ns < total_ns; i++)
        if (atomic_compare_exchange_strong_explicit(&slot->charged_ns, &charged_ns, total_ns,
                                                    memory_order_relaxed, memory_order_relaxed))
            return total_ns - charged_ns;
    return 0;
}

/* The length of the periods that are due at a time on the thread's clock. */
static inline int64_t slot_due_ns(const struct thread_slot *slot, int64_t cpu_ns)
{
    const int64_t period_ns = slot->period_ns, first_ns = slot->first_expiry_ns;
    if (period_ns <= 0 || period_ns > SECOND_NS || first_ns < 0 || cpu_ns < first_ns)
        return 0;
    return ((cpu_ns - first_ns) / period_ns + 1) * period_ns;
}

/* With the slot's lock: charges those periods, and returns what they add. */
static inline int64_t slot_settle(struct thread_slot *slot, int64_t cpu_ns)
{
    const int64_t before_ns = slot->charged_before_ns;
    int64_t total_ns;
    return __builtin_add_overflow(before_ns, slot_due_ns(slot, cpu_ns), &total_ns)
               ? 0
               : slot_charge(slot, total_ns);
}

/* Safe in a signal handler. */
static inline void slot_set_name(struct thread_slot *slot, const char *name)
{
    union {
        char bytes[THREAD_NAME_MAX];
        uint64_t words[COUNT_OF(slot->name)];
    } padded = {.words = {0}};
    for (size_t i = 0; i < THREAD_NAME_MAX - 1 && name[i]; i++)
        padded.bytes[i] = name[i];
    for (size_t i = 0; i < COUNT_OF(padded.words); i++)
        atomic_store_explicit(&slot->name[i], padded.words[i], memory_order_relaxed);
}

static inline void slot_set_stack(struct thread_slot *slot, uint64_t low, uint64_t high)
{
    atomic_store_explicit(&slot->stack_low, low, memory_order_relaxed);
    atomic_store_explicit(&slot->stack_high, high, memory_order_release);
}

/* The kernel's name for the CPU clock of a thread of the calling process. */
static inline clockid_t thread_cpu_clock(pid_t tid)
{
    return (clockid_t)(~(uint32_t)tid << 3 | 6);
}
