/* Runs in signal handlers: nothing here calls the C library. */
#include "collector/capture/thread_signal.h"

#include "collector/base/raw_syscall.h"

#include <errno.h>

enum {
    /* Before Linux 6.13, each signal that a thread blocks stays queued after its timer is gone. */
    UNANSWERED_MAX = 64,
};

int thread_signal_send(struct thread *thread, pid_t tid, enum signal_purpose purpose,
                       enum urgency urgency)
{
    if (thread->registry->channel->signal_lost)
        return -ENOTSUP;
    if (thread->unanswered >= UNANSWERED_MAX || thread->executing)
        return -ETIMEDOUT;
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID,
                             .sigev_signo = thread->registry->signal,
                             .sigev_value = signal_value(purpose, (uint32_t)tid)};
    event.sigev_notify_thread_id = tid;
    int timer = NO_TIMER;
    const long error =
        RAW_SYSCALL(SYS_timer_create, urgency == AT_ONCE ? CLOCK_MONOTONIC : thread_cpu_clock(tid),
                    &event, &timer);
    if (error < 0)
        return error == -EINVAL ? -ESRCH : (int)error;
    thread->unanswered++;
    const struct itimerspec soon = {.it_value.tv_nsec = 1};
    RAW_SYSCALL(SYS_timer_settime, timer, 0, &soon, NULL);
    return timer;
}

void thread_signal_end(int *timer)
{
    if (*timer >= 0)
        RAW_SYSCALL(SYS_timer_delete, *timer);
    *timer = NO_TIMER;
}

void thread_signal_withdraw(struct thread *thread, int *timer)
{
    struct itimerspec left = {0};
    if (*timer >= 0)
        RAW_SYSCALL(SYS_timer_gettime, *timer, &left);
    uint32_t owed = thread->unanswered;
    if ((left.it_value.tv_sec != 0 || left.it_value.tv_nsec != 0) && owed > 0)
        atomic_compare_exchange_strong(&thread->unanswered, &owed, owed - 1);
    thread_signal_end(timer);
}
