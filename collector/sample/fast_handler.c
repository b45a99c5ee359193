/* Runs in signal handlers: of the C library it uses only pthread_self. */
#include "collector/sample/capture.h"
#include "collector/sample/fast.h"
#include "collector/sample/fast_events.h"

struct fast_event fast_events[FAST_FDS_MAX];

bool fast_owns_signal(const siginfo_t *info)
{
    return (info->si_code == POLL_IN || info->si_code == POLL_HUP) &&
           (unsigned)info->si_fd < FAST_FDS_MAX && fast_events[info->si_fd].thread;
}

bool fast_on_signal(const siginfo_t *info, ucontext_t *context)
{
    if (!fast_owns_signal(info))
        return false;
    struct fast_event *const event = &fast_events[info->si_fd];
    struct thread *const thread = atomic_load_explicit(&event->thread, memory_order_acquire);
    /* A thread runs on for a moment after it has given up its slot. */
    if (thread_state(thread) != THREAD_LIVE || thread->handle != pthread_self())
        return true;
    atomic_fetch_add_explicit(&event->taken, 1, memory_order_relaxed);
    struct record *const record = capture_begin(thread, PROFILE_CPU);
    if (!record)
        return true;
    /* The timers account for this time too, so it is kept out of their value. */
    record->values[1] = atomic_load_explicit(&event->period_ns, memory_order_relaxed);
    registers_from_context(&thread->space->walk.cursor.registers, context);
    if (!capture_stack(thread, &context->uc_stack))
        atomic_fetch_add_explicit(&event->lost, 1, memory_order_relaxed);
    return true;
}
