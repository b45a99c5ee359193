/* Runs in signal handlers: of the C library it uses only clock_gettime. */
#include "collector/capture/timers.h"

#include "collector/base/raw_syscall.h"
#include "collector/channel/signal_value.h"

#include <sys/resource.h>

enum {
    FIRST_QUOTA_DIVISOR = 64, /* of the limit, until the gatherer has seen what others leave */
    STANDBY_PERIOD_NS = 10 * MILLISECOND_NS,
    STOP_WAIT_NS = SECOND_NS,
};

static uint64_t reported_signal_limit(void)
{
    struct rlimit limit = {0};
    RAW_SYSCALL(SYS_prlimit64, 0, RLIMIT_SIGPENDING, NULL, &limit);
    return limit.rlim_cur;
}

static uint64_t signal_limit(void)
{
    return timer_limit(reported_signal_limit());
}

void timers_reset(struct registry *registry, int64_t period_ns)
{
    struct channel_timers *const timers = &registry->channel->timers;
    const uint64_t limit = signal_limit();
    registry->timers.phase = hash_word((uint64_t)monotonic_ns());
    registry->timers.stopped = false;
    timers->period_ns = period_ns;
    timers->limit = limit;
    timers->allowed = (int32_t)MINIMUM(limit / FIRST_QUOTA_DIVISOR, (uint64_t)THREADS_MAX);
    timers->count = 0;
}

int64_t thread_cpu_ns(pid_t tid)
{
    struct timespec time = {0};
    return RAW_SYSCALL(SYS_clock_gettime, thread_cpu_clock(tid), &time) == 0 ? timespec_ns(time)
                                                                             : -1;
}

/* Steps of the golden ratio fill the period evenly, which gives a total over many short threads
 * far less noise than independent draws would, and falls into step with no workload. */
static int64_t next_phase_ns(struct registry *registry, int64_t period_ns)
{
    const uint64_t fraction = atomic_fetch_add(&registry->timers.phase, 0x9e3779b97f4a7c15U);
    return 1 + (int64_t)((fraction >> 32) * (uint64_t)period_ns >> 32);
}

static void create(struct thread *thread)
{
    const struct registry *const registry = thread->registry;
    struct channel *const channel = registry->channel;
    if (registry->timers.stopped || thread->executing || channel->signal_lost ||
        channel->timers.limit != signal_limit())
        return;
    struct sigevent event;
    event.sigev_notify = SIGEV_THREAD_ID;
    event.sigev_signo = registry->signal;
    event.sigev_value = signal_value(SIGNAL_CPU, thread->number);
    event.sigev_notify_thread_id = thread->slot->tid;
    int id = NO_TIMER;
    if (atomic_fetch_add(&channel->timers.count, 1) < channel->timers.allowed &&
        RAW_SYSCALL(SYS_timer_create, thread_cpu_clock(thread->slot->tid), &event, &id) == 0)
        thread->slot->timer = id;
    else
        atomic_fetch_sub(&channel->timers.count, 1);
}

void timer_remove(struct thread *thread)
{
    const int id = atomic_exchange(&thread->slot->timer, NO_TIMER);
    if (id == NO_TIMER)
        return;
    RAW_SYSCALL(SYS_timer_delete, id);
    atomic_fetch_sub(&thread->registry->channel->timers.count, 1);
}

static void arm(const struct thread_slot *slot, int64_t period_ns, int64_t first_ns)
{
    const struct itimerspec setting = {timespec_from_ns(period_ns), timespec_from_ns(first_ns)};
    if (slot->timer != NO_TIMER)
        RAW_SYSCALL(SYS_timer_settime, slot->timer, TIMER_ABSTIME, &setting, NULL);
}

void timer_start(struct thread *thread, int64_t origin_ns, int64_t now_ns, bool may_signal)
{
    struct registry *const registry = thread->registry;
    struct thread_slot *const slot = thread->slot;
    const int64_t period_ns = registry->timers.stopped ? 0 : registry->channel->timers.period_ns;
    /* A new timer, so that a signal still on its way from the old one is ignored. */
    timer_remove(thread);
    slot->period_ns = period_ns;
    thread->off_tick.period_ns = 0;
    if (may_signal && (period_ns > 0 || registry->supervised))
        create(thread);
    if (period_ns == 0) {
        arm(slot, STANDBY_PERIOD_NS, now_ns + STANDBY_PERIOD_NS);
        return;
    }
    slot->charged_before_ns = slot->expired_ns = slot->charged_ns;
    slot->first_expiry_ns = origin_ns + next_phase_ns(registry, period_ns);
    if (slot->timer == NO_TIMER)
        return;
    /* What has passed is no part of the first sample. */
    const int64_t passed_ns = slot_due_ns(slot, now_ns);
    slot->expired_ns += passed_ns;
    slot->unsampled_ns += slot_charge(slot, slot->expired_ns);
    arm(slot, period_ns, slot->first_expiry_ns + passed_ns);
}

bool timer_before_exec(struct thread *thread)
{
    if (thread->registry->channel->timers.limit != UINT64_MAX || reported_signal_limit() != 0)
        return false;
    thread->executing = true;
    const bool locked = lock_take_within(&thread->slot->lock, STOP_WAIT_NS);
    timer_remove(thread);
    if (locked)
        lock_release(&thread->slot->lock);
    return true;
}

void timers_stop_all(struct registry *registry)
{
    const int64_t deadline_ns = monotonic_ns() + STOP_WAIT_NS;
    registry->timers.stopped = true;
    FOR_EACH_THREAD (registry, thread) {
        if (thread_state(registry, thread) == THREAD_FREE)
            continue;
        const bool locked = lock_take_within(&thread->slot->lock, deadline_ns - monotonic_ns());
        timer_remove(thread);
        thread->slot->period_ns = 0;
        if (locked)
            lock_release(&thread->slot->lock);
    }
}
