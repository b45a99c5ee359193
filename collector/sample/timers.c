#include "collector/sample/timers.h"

#include "collector/base/clock.h"
#include "collector/base/proc.h"
#include "collector/base/raw_syscall.h"
#include "collector/sample/handler.h"

#include <sys/resource.h>

enum {
    QUOTA_DIVISOR = 4,        /* we take a quarter of what the user's other processes leave */
    FIRST_QUOTA_DIVISOR = 64, /* of the limit, until we have seen what they leave */
};

/* A little disorder among these costs at most a timer too many or too few until the next tick. */
static struct {
    _Atomic int64_t period_ns;
    _Atomic uint64_t phase;
    _Atomic uint64_t limit;
    _Atomic int allowed;
    _Atomic int count;
    _Atomic bool budgeted;
} timers;

/* gVisor reports a limit of 0 and has none. Linux, given 0, refuses every timer by itself. */
static uint64_t signal_limit(void)
{
    struct rlimit limit = {0};
    RAW_SYSCALL(SYS_prlimit64, 0, RLIMIT_SIGPENDING, NULL, &limit);
    return limit.rlim_cur == 0 ? RLIM_INFINITY : limit.rlim_cur;
}

void timers_reset(int64_t period_ns)
{
    timers.period_ns = period_ns;
    timers.phase = hash_word((uint64_t)monotonic_ns());
    timers.limit = signal_limit();
    timers.allowed = (int)MINIMUM(timers.limit / FIRST_QUOTA_DIVISOR, (uint64_t)THREADS_MAX);
    timers.count = 0;
    timers.budgeted = false;
}

void timers_set_period(int64_t period_ns)
{
    timers.period_ns = period_ns;
}

int64_t timers_period_ns(void)
{
    return timers.period_ns;
}

void timers_budget(const char *status)
{
    const char *const field = proc_field(status, "SigQ");
    const uint64_t queued = field ? strtoull(field, NULL, 10) : 0;
    const uint64_t others = queued - MINIMUM(queued, (uint64_t)timers.count);
    const uint64_t limit = signal_limit();
    timers.allowed =
        (int)MINIMUM((limit - MINIMUM(limit, others)) / QUOTA_DIVISOR, (uint64_t)THREADS_MAX);
    timers.limit = limit;
    timers.budgeted = true;
}

bool timers_budget_is_stale(void)
{
    return !timers.budgeted || timers.limit != signal_limit();
}

int timers_spare(void)
{
    return (registry.signal_lost ? 0 : timers.allowed) - timers.count;
}

/* Steps of the golden ratio fill the period evenly, which gives a total over many short threads
 * far less noise than independent draws would, and falls into step with no workload. */
static int64_t next_phase_ns(int64_t period_ns)
{
    const uint64_t phase = atomic_fetch_add(&timers.phase, 0x9e3779b97f4a7c15U);
    return 1 + (int64_t)((phase >> 32) * (uint64_t)period_ns >> 32);
}

static void create(struct thread *thread)
{
    if (registry.signal_lost || timers.limit != signal_limit())
        return;
    struct sigevent event = {
        .sigev_notify = SIGEV_THREAD_ID,
        .sigev_signo = registry.signal,
        .sigev_value = signal_value(SIGNAL_CPU, (uint32_t)(thread - registry.threads)),
    };
    event._sigev_un._tid = thread->tid;
    int id = NO_TIMER;
    if (atomic_fetch_add(&timers.count, 1) < timers.allowed &&
        RAW_SYSCALL(SYS_timer_create, thread_cpu_clock(thread->tid), &event, &id) == 0)
        thread->timer = id;
    else
        atomic_fetch_sub(&timers.count, 1);
}

void timer_remove(struct thread *thread)
{
    const int id = atomic_exchange(&thread->timer, NO_TIMER);
    if (id == NO_TIMER)
        return;
    RAW_SYSCALL(SYS_timer_delete, id);
    atomic_fetch_sub(&timers.count, 1);
}

static int64_t due_ns(const struct thread *thread, int64_t cpu_ns)
{
    const int64_t period_ns = thread->period_ns;
    if (period_ns == 0 || cpu_ns < thread->first_expiry_ns)
        return 0;
    return ((cpu_ns - thread->first_expiry_ns) / period_ns + 1) * period_ns;
}

void timer_start(struct thread *thread, int64_t origin_ns, int64_t now_ns, bool may_signal)
{
    const int64_t period_ns = timers.period_ns;
    /* A new timer, so that a signal still on its way from the old one is ignored. */
    timer_remove(thread);
    thread->period_ns = period_ns;
    if (period_ns == 0)
        return;
    thread->charged_before_ns = thread->charged_ns;
    thread->expired_ns = thread->charged_before_ns;
    thread->first_expiry_ns = origin_ns + next_phase_ns(period_ns);
    const int64_t passed_ns = due_ns(thread, now_ns);
    if (may_signal)
        create(thread);
    if (thread->timer == NO_TIMER)
        return;
    /* What has passed is no part of the first sample. */
    thread->expired_ns += passed_ns;
    thread->unsampled_ns += timer_charge(thread, thread->expired_ns);
    const struct itimerspec setting = {timespec_from_ns(period_ns),
                                       timespec_from_ns(thread->first_expiry_ns + passed_ns)};
    RAW_SYSCALL(SYS_timer_settime, thread->timer, TIMER_ABSTIME, &setting, NULL);
}

int64_t timer_settle(struct thread *thread, int64_t cpu_ns)
{
    return timer_charge(thread, thread->charged_before_ns + due_ns(thread, cpu_ns));
}
