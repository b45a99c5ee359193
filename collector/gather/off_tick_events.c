#include "collector/gather/off_tick_events.h"

#include "collector/base/signal_context.h"

#include <string.h>
#include <sys/utsname.h>

enum {
    BUSY_AFTER_NS = 50 * MILLISECOND_NS, /* of its CPU time, so that short programs get no event */
    MISSED_NS_MIN = 30 * MILLISECOND_NS, /* the same, with no tick: too long for chance */
    SAMPLE_GAP_PERIODS_MAX = 50,
    OFFER_INTERVAL_NS = SECOND_NS,
    /* An event adds up to 1.5 microseconds to each of its thread's context switches. */
    RUN_NS_MIN = 250 * MICROSECOND_NS,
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

/* Whether its runs since the last offer were long enough for an event to cost little. */
static bool runs_long(struct target *target, struct target_thread *thread)
{
    struct task_switches switches;
    if (task_read_switches(target_task(target, thread->tid), &target->gatherer->text, &switches) <
        0)
        return false;
    const int64_t charged_ns = target_slot(target, thread)->charged_ns;
    const int64_t used_ns = MAXIMUM(charged_ns, 0) - thread->offered_charge_ns;
    const int64_t count = switches.voluntary + switches.preempted - thread->offered_switches;
    thread->offered_charge_ns += used_ns;
    thread->offered_switches += count;
    return used_ns >= count * RUN_NS_MIN;
}

/* A paced thread whose runs are short is found by far too many ticks, or by too few. */
static void offer(struct target *target, struct target_thread *thread, bool misses_ticks)
{
    const int64_t now_ns = target->gatherer->now_ns;
    if (now_ns < thread->next_offer_ns)
        return;
    const bool has_event = off_tick_events_has(target, thread);
    if (!has_event && !signallers_are_available(target, EVENT_OFF_TICK))
        return;
    thread->next_offer_ns = now_ns + OFFER_INTERVAL_NS;
    if (!runs_long(target, thread) && !misses_ticks && !target->ticks.is_in_step)
        signallers_close(target, EVENT_OFF_TICK, thread);
    else if (!has_event && takes_signals(target, thread) && target_may_open_events(target) &&
             kernel_signals_at_once())
        signallers_open(target, EVENT_OFF_TICK, thread);
}

static bool misses_ticks(const struct thread_slot *slot, int64_t used_ns)
{
    const int64_t expired_ns = slot->expired_ns, period_ns = slot->period_ns;
    return expired_ns >= 0 && period_ns >= 0 && used_ns > expired_ns &&
           used_ns - expired_ns - MISSED_NS_MIN > period_ns;
}

void off_tick_events_note_clock(struct target *target, struct target_thread *thread, int64_t cpu_ns)
{
    const struct thread_slot *const slot = target_slot(target, thread);
    const uint64_t due_ns = (uint64_t)slot->charged_before_ns + (uint64_t)slot_due_ns(slot, cpu_ns);
    if (misses_ticks(slot, (int64_t)due_ns))
        offer(target, thread, true);
}

void off_tick_events_note_sample(struct target *target, struct target_thread *thread,
                                 int64_t time_ns)
{
    const struct thread_slot *const slot = target_slot(target, thread);
    const int64_t period_ns = target->signallers.uses[EVENT_OFF_TICK].period_ns;
    const bool is_busy = time_ns - thread->sampled_ns < SAMPLE_GAP_PERIODS_MAX * period_ns &&
                         slot->charged_ns >= BUSY_AFTER_NS;
    thread->sampled_ns = time_ns;
    if (is_busy || off_tick_events_has(target, thread))
        offer(target, thread, misses_ticks(slot, slot->charged_ns));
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
