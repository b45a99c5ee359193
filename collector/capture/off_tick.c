/* Runs in signal handlers. */
#include "collector/capture/off_tick.h"

#include "collector/base/signal_context.h"
#include "collector/capture/timers.h"

enum {
    QUIET_TICKS_MAX = 12,
    /* In periods. Chance alone gives the skew a standard deviation of at most 4. */
    SKEW_MEMORY = 64,
    SKEW_BY_CHANCE_MAX = 16,
};

#define LOAD(field) atomic_load_explicit(&(field), memory_order_relaxed)
#define STORE(field, value) atomic_store_explicit(&(field), value, memory_order_relaxed)

/* Returns the skew, in periods. */
static int64_t add_skew(struct off_tick *state, int64_t period_ns, int64_t added_ns,
                        int64_t elapsed_ns)
{
    const int64_t limit_ns = SKEW_MEMORY * period_ns;
    int64_t skew_ns = LOAD(state->skew_ns) + added_ns;
    skew_ns = MINIMUM(MAXIMUM(skew_ns, -limit_ns), limit_ns);
    skew_ns -= skew_ns / SKEW_MEMORY * MINIMUM(elapsed_ns, limit_ns) / period_ns;
    STORE(state->skew_ns, skew_ns);
    return skew_ns / period_ns;
}

HOT int64_t off_tick_weigh_tick(struct thread *thread, int64_t elapsed_ns, uint64_t place)
{
    struct off_tick *const state = &thread->off_tick;
    struct thread_slot *const slot = thread->slot;
    const int64_t period_ns = LOAD(state->period_ns), expired_ns = LOAD(slot->expired_ns);
    if (period_ns == 0)
        return slot_charge(slot, expired_ns);
    STORE(state->quiet_ticks, LOAD(state->quiet_ticks) + 1);
    if (LOAD(state->quiet_ticks) > QUIET_TICKS_MAX) {
        STORE(state->period_ns, 0);
        return slot_charge(slot, expired_ns);
    }
    const bool in_kernel = place & PLACE_AFTER_KERNEL;
    const int64_t skew = add_skew(state, period_ns, in_kernel ? 0 : -elapsed_ns, elapsed_ns);
    int64_t total_ns = expired_ns - period_ns;
    if (in_kernel && skew <= SKEW_BY_CHANCE_MAX) {
        const int64_t own_ns = LOAD(slot->charged_ns) + elapsed_ns;
        total_ns = MINIMUM(MAXIMUM(own_ns, total_ns), expired_ns + period_ns);
    }
    const int64_t weight_ns = slot_charge(slot, total_ns);
    if (in_kernel || skew >= -SKEW_BY_CHANCE_MAX)
        return weight_ns;
    /* It is system time that the ticks keep missing. */
    atomic_fetch_add_explicit(&slot->unsampled_ns, weight_ns, memory_order_relaxed);
    return 0;
}

/* A thread that sleeps through every tick has a timer that never fires, so its clock is asked. */
static bool has_used(const struct thread *thread, int64_t total_ns)
{
    const struct thread_slot *const slot = thread->slot;
    return total_ns <= LOAD(slot->expired_ns) ||
           (!thread_may_be_confined(thread) &&
            total_ns <= slot->charged_before_ns + slot_due_ns(slot, thread_cpu_ns(slot->tid)));
}

HOT int64_t off_tick_weigh_event(struct thread *thread, int64_t period_ns, uint64_t place)
{
    struct off_tick *const state = &thread->off_tick;
    struct thread_slot *const slot = thread->slot;
    if (LOAD(state->period_ns) != period_ns)
        STORE(state->skew_ns, 0);
    STORE(state->period_ns, period_ns);
    STORE(state->quiet_ticks, 0);
    if (place & PLACE_AFTER_KERNEL || period_ns <= 0 || LOAD(slot->period_ns) == 0)
        return 0;
    add_skew(state, period_ns, period_ns, 0);
    const int64_t charged_ns = LOAD(slot->charged_ns);
    return has_used(thread, charged_ns) ? slot_charge(slot, charged_ns + period_ns) : 0;
}
