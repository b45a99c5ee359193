/* Runs in signal handlers: nothing here calls the C library or uses thread-local storage. */
#include "collector/capture/handler.h"

#include "collector/base/raw_syscall.h"
#include "collector/base/signal_context.h"
#include "collector/capture/agent_module.h"
#include "collector/capture/capture.h"
#include "collector/capture/errands.h"
#include "collector/capture/freeze.h"
#include "collector/capture/interrupted.h"
#include "collector/capture/signal_stack.h"
#include "collector/capture/stack_reader.h"
#include "collector/channel/event_period.h"
#include "collector/unwind/sleeper_arch.h"

static uint64_t own_handle(const struct registry *registry)
{
    return (uintptr_t)__builtin_thread_pointer() - registry->pointer_above_handle;
}

/* The kernel restores the alternate stack from the context, which spares a system call. */
static void meet_foreign_thread(struct thread *thread, ucontext_t *context)
{
    if (context->uc_stack.ss_size == 0)
        context->uc_stack = (stack_t){.ss_sp = thread->signal_stack, .ss_size = SIGNAL_STACK_BYTES};
    atomic_store_explicit(&thread->slot->handle, own_handle(thread->registry),
                          memory_order_relaxed);
}

HOT static void take_sample(struct thread *thread, int64_t weight_ns, uint64_t place,
                            const ucontext_t *interrupted, ucontext_t *context)
{
    struct thread_slot *const slot = thread->slot;
    if (weight_ns == 0)
        return;
    struct record *const record = capture_begin(thread, PROFILE_CPU);
    record->values[0] = weight_ns;
    record->key = place;
    registers_from_context(&thread->space->walk.cursor.registers, interrupted);
    if (!capture_stack(thread, &context->uc_stack))
        atomic_fetch_add_explicit(&slot->lost_ns, weight_ns, memory_order_relaxed);
    if (UNLIKELY(atomic_load_explicit(&slot->foreign, memory_order_relaxed)))
        meet_foreign_thread(thread, context);
}

static void sample_tick(struct thread *thread, const siginfo_t *info, ucontext_t *context)
{
    struct thread_slot *const slot = thread->slot;
    const int64_t elapsed_ns = (1 + (int64_t)info->si_overrun) *
                               atomic_load_explicit(&slot->period_ns, memory_order_relaxed);
    atomic_fetch_add_explicit(&slot->expired_ns, elapsed_ns, memory_order_relaxed);
    /* If this interrupted another capture, the next sample carries the time. */
    if (elapsed_ns == 0 || atomic_load_explicit(&thread->capturing, memory_order_relaxed))
        return;
    const ucontext_t *const interrupted = interrupted_context(thread, context);
    const uint64_t place = place_from_context(interrupted);
    take_sample(thread, off_tick_weigh_tick(thread, elapsed_ns, place), place, interrupted,
                context);
}

static void sample_off_tick(struct thread *thread, int64_t period_ns, ucontext_t *context)
{
    if (atomic_load_explicit(&thread->capturing, memory_order_relaxed))
        return;
    const ucontext_t *const interrupted = interrupted_context(thread, context);
    take_sample(thread, off_tick_weigh_event(thread, period_ns, place_from_context(interrupted)), 0,
                interrupted, context);
}

static void sample_fast(struct thread *thread, struct signal_event *event, ucontext_t *context)
{
    const uint32_t count =
        atomic_fetch_add_explicit(&thread->fast_signals, 1, memory_order_relaxed);
    struct record *const record =
        event_sample_is_spare(thread->slot->tid, count) ? NULL : capture_begin(thread, PROFILE_CPU);
    if (!record)
        return;
    /* The timers account for this time too, so it is kept out of their value. */
    record->values[1] = atomic_load_explicit(&event->period_ns, memory_order_relaxed);
    registers_from_context(&thread->space->walk.cursor.registers,
                           interrupted_context(thread, context));
    if (!capture_stack(thread, &context->uc_stack))
        atomic_fetch_add_explicit(&event->lost, 1, memory_order_relaxed);
}

static bool read_code(void *thread, uint64_t address, uint64_t *word)
{
    return thread_read_words(thread, address, word, 1);
}

static void answer_with_stack(struct thread *thread, ucontext_t *context)
{
    struct record *const record = capture_begin(thread, PROFILE_THREADS);
    if (!record)
        return;
    struct registers *const registers = &thread->space->walk.cursor.registers;
    registers_from_context(registers, interrupted_context(thread, context));
    struct task_wait wait;
    record->values[0] = STATE_BLOCKED;
    if (arch_restarted_wait(registers, &(struct code){read_code, thread}, &wait)) {
        record->values[0] = wait.state;
        record->values[1] = (int64_t)(wait.arguments[1] << 32 | (uint32_t)wait.arguments[2]);
        record->key = wait.arguments[0];
    }
    capture_stack(thread, &context->uc_stack);
}

/* A gatherer in another process can only leave word in the channel, and wait for a timer. */
HOT static void attend_to_gatherer(struct thread *thread, ucontext_t *context)
{
    struct registry *const registry = thread->registry;
    struct thread_slot *const slot = thread->slot;
    if (UNLIKELY(atomic_load_explicit(&slot->stack_wanted, memory_order_relaxed)) &&
        atomic_exchange(&slot->stack_wanted, false))
        answer_with_stack(thread, context);
    if (thread_may_be_confined(thread))
        return;
    if (UNLIKELY(slot->period_ns != registry->channel->timers.period_ns))
        errand_run(registry, (union errand){
                                 {ERRAND_START_TIMER, .may_signal = true, .slot = thread->number}});
    errands_run_posted(registry);
}

/* Timers are not inherited, so a process that takes this signal has its channel. */
static void on_timer(struct registry *registry, uint32_t number, const siginfo_t *info,
                     ucontext_t *context)
{
    struct thread *const thread = &registry->threads[number % THREADS_MAX];
    if (!thread->slot ||
        info->si_timerid != atomic_load_explicit(&thread->slot->timer, memory_order_acquire))
        return;
    capture_prefetch(thread);
    atomic_store_explicit(&thread->unanswered, 0, memory_order_relaxed);
    sample_tick(thread, info, context);
    if (registry->supervised)
        attend_to_gatherer(thread, context);
}

static struct signal_event *event_of(const struct registry *registry, const siginfo_t *info)
{
    struct channel *const channel = registry_channel(registry);
    if (!channel || (info->si_code != POLL_IN && info->si_code != POLL_HUP) || info->si_fd < 0)
        return NULL;
    struct signal_event *const event = &channel->signal_events[info->si_fd % SIGNAL_EVENTS_MAX];
    return atomic_load_explicit(&event->used, memory_order_acquire) != 0 ? event : NULL;
}

static void on_event(struct registry *registry, struct signal_event *event, ucontext_t *context)
{
    if (event->slot == NO_SLOT) {
        if (!registry->any_confined)
            errands_run_posted(registry);
        return;
    }
    struct thread *const thread = &registry->threads[event->slot % THREADS_MAX];
    if (registry->timers.stopped || thread_state(registry, thread) != THREAD_LIVE)
        return;
    /* A thread runs on for a moment after it has given up its slot. A foreign one that has taken no
     * sample has yet to tell its handle. */
    const uint64_t handle = thread->slot->handle;
    if (handle != 0
            ? handle != own_handle(registry)
            : thread_may_be_confined(thread) || RAW_SYSCALL(SYS_gettid) != thread->slot->tid)
        return;
    capture_prefetch(thread);
    atomic_fetch_add_explicit(&event->taken, 1, memory_order_relaxed);
    if (event->use == EVENT_FAST)
        sample_fast(thread, event, context);
    else
        sample_off_tick(thread, event->period_ns, context);
    if (registry->supervised)
        attend_to_gatherer(thread, context);
}

static void on_request(struct registry *registry, enum signal_purpose purpose, pid_t tid,
                       ucontext_t *context)
{
    struct thread *const thread = registry_channel(registry) ? thread_find(registry, tid) : NULL;
    if (!thread)
        return;
    atomic_store_explicit(&thread->unanswered, 0, memory_order_relaxed);
    if (purpose == SIGNAL_STACK)
        answer_with_stack(thread, context);
    else
        freeze_answer(thread, context);
}

HOT bool handler_on_signal(struct registry *registry, const siginfo_t *info, ucontext_t *context)
{
    if (UNLIKELY(!signal_is_ours(info))) {
        struct signal_event *const event = event_of(registry, info);
        if (event)
            on_event(registry, event, context);
        return event;
    }
    const uint32_t which = (uintptr_t)info->si_value.sival_ptr & ((1U << SIGNAL_THREAD_BITS) - 1);
    const enum signal_purpose purpose = signal_purpose_of(info);
    if (LIKELY(purpose == SIGNAL_CPU))
        on_timer(registry, which, info, context);
    else if (purpose == SIGNAL_WAKE)
        registry->agent->own_thread_signalled(false);
    else
        on_request(registry, purpose, (pid_t)which, context);
    return true;
}

bool handler_owns_signal(const struct registry *registry, const siginfo_t *info)
{
    return signal_is_ours(info) || event_of(registry, info);
}
