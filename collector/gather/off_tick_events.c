#include "collector/gather/off_tick_events.h"

#include "collector/base/signal_context.h"

#include <string.h>
#include <sys/utsname.h>

enum {
    BUSY_AFTER_NS = 50 * MILLISECOND_NS, /* of its CPU time, so that short programs get no event */
    SAMPLE_GAP_PERIODS_MAX = 50,
    OFFER_INTERVAL_NS = SECOND_NS,
};

bool off_tick_events_has(const struct target *target, const struct target_thread *thread)
{
    const struct signaller *const event =
        signallers_find(target, EVENT_OFF_TICK, thread->inner_tid);
    return event && event->fd >= 0;
}

/* A main thread that blocks SIGIO may be reading it from a signalfd. */
static bool takes_signals(struct target *target, const struct target_thread *thread)
{
    struct task_signals signals;
    return task_read_signals(target_task(target, thread->tid), &target->gatherer->text, &signals) ==
               0 &&
           task_signals_hold(signals.caught & ~signals.blocked, target->channel->signal) &&
           !(thread->tid == target->pid && task_signals_hold(signals.blocked, SIGIO));
}

/* A real-time kernel sends an event's signal from a thread of its own, and so at any moment. */
static bool kernel_signals_at_once(void)
{
    struct utsname system;
    return uname(&system) == 0 && !strstr(system.version, "PREEMPT_RT");
}

void off_tick_events_offer(struct target *target, struct target_thread *thread)
{
    const int64_t now_ns = target->gatherer->now_ns;
    if (now_ns < thread->next_offer_ns || !signallers_are_available(target, EVENT_OFF_TICK) ||
        off_tick_events_has(target, thread))
        return;
    thread->next_offer_ns = now_ns + OFFER_INTERVAL_NS;
    if (takes_signals(target, thread) && target_may_open_events(target) && kernel_signals_at_once())
        signallers_open(target, EVENT_OFF_TICK, thread);
}

void off_tick_events_note_sample(struct target *target, struct target_thread *thread,
                                 int64_t time_ns)
{
    const int64_t period_ns = target->signallers.uses[EVENT_OFF_TICK].period_ns;
    const bool is_busy = time_ns - thread->sampled_ns < SAMPLE_GAP_PERIODS_MAX * period_ns &&
                         target_slot(target, thread)->charged_ns >= BUSY_AFTER_NS;
    thread->sampled_ns = time_ns;
    if (is_busy)
        off_tick_events_offer(target, thread);
}

/* Like the timer's, its samples are never more than the kernel's ticks. */
void off_tick_events_tick(struct target *target)
{
    const int64_t period_ns = target->timers.period_ns;
    const bool is_wanted = ARCH_TELLS_KERNEL_RETURN && period_ns > 0 &&
                           !target->gatherer->settings->tick_only &&
                           !target->channel->handles_sigio && !target->channel->handles_signal &&
                           !target->channel->stopped;
    signallers_tick(target, EVENT_OFF_TICK,
                    is_wanted ? ROUND_UP(SECOND_NS / kernel_tick_hz(), period_ns) : 0);
}
