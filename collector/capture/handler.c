/* Runs in signal handlers: nothing here calls the C library or uses thread-local storage. */
#include "collector/capture/handler.h"

#include "collector/capture/agent_module.h"
#include "collector/capture/capture.h"
#include "collector/capture/errands.h"
#include "collector/capture/freeze.h"
#include "collector/capture/signal_stack.h"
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

static void sample_cpu(struct thread *thread, const siginfo_t *info, ucontext_t *context)
{
    struct thread_slot *const slot = thread->slot;
    const int64_t elapsed_ns = (1 + (int64_t)info->si_overrun) *
                               atomic_load_explicit(&slot->period_ns, memory_order_relaxed);
    const int64_t expired_ns =
        atomic_fetch_add_explicit(&slot->expired_ns, elapsed_ns, memory_order_relaxed) + elapsed_ns;
    /* If this interrupted another capture, the next sample carries the time. */
    if (elapsed_ns == 0 || atomic_load_explicit(&thread->capturing, memory_order_relaxed))
        return;
    const int64_t weight_ns = slot_charge(slot, expired_ns);
    if (weight_ns == 0)
        return;
    capture_begin(thread, PROFILE_CPU)->values[0] = weight_ns;
    registers_from_context(&thread->space->walk.cursor.registers, context);
    if (!capture_stack(thread, &context->uc_stack))
        atomic_fetch_add_explicit(&slot->lost_ns, weight_ns, memory_order_relaxed);
    if (UNLIKELY(atomic_load_explicit(&slot->foreign, memory_order_relaxed)))
        meet_foreign_thread(thread, context);
}

static void answer_with_stack(struct thread *thread, ucontext_t *context)
{
    struct record *const record = capture_begin(thread, PROFILE_THREADS);
    if (!record)
        return;
    struct registers *const registers = &thread->space->walk.cursor.registers;
    registers_from_context(registers, context);
    struct task_wait wait;
    record->values[0] = STATE_BLOCKED;
    if (arch_restarted_wait(registers, &wait)) {
        record->values[0] = wait.state;
        record->values[1] = (int64_t)(wait.arguments[1] << 32 | (uint32_t)wait.arguments[2]);
        record->key = wait.arguments[0];
    }
    capture_stack(thread, &context->uc_stack);
}

/* A gatherer in another process can only leave word in the channel, and wait for a timer. */
static void attend_to_gatherer(struct thread *thread, ucontext_t *context)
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
    atomic_store_explicit(&thread->unanswered, 0, memory_order_relaxed);
    sample_cpu(thread, info, context);
    if (registry->supervised)
        attend_to_gatherer(thread, context);
}

static struct fast_event *fast_event_of(const struct registry *registry, const siginfo_t *info)
{
    struct channel *const channel = registry_channel(registry);
    if (!channel || (info->si_code != POLL_IN && info->si_code != POLL_HUP) || info->si_fd < 0)
        return NULL;
    struct fast_event *const event = &channel->fast_events[info->si_fd % FAST_EVENTS_MAX];
    return atomic_load_explicit(&event->used, memory_order_acquire) != 0 ? event : NULL;
}

static void on_fast_event(struct registry *registry, struct fast_event *event, ucontext_t *context)
{
    if (event->slot == NO_SLOT) {
        if (!registry->any_confined)
            errands_run_posted(registry);
        return;
    }
    struct thread *const thread = &registry->threads[event->slot % THREADS_MAX];
    /* A thread runs on for a moment after it has given up its slot. */
    if (thread_state(registry, thread) != THREAD_LIVE ||
        thread->slot->handle != own_handle(registry))
        return;
    atomic_fetch_add_explicit(&event->taken, 1, memory_order_relaxed);
    struct record *const record = capture_begin(thread, PROFILE_CPU);
    if (!record)
        return;
    /* The timers account for this time too, so it is kept out of their value. */
    record->values[1] = atomic_load_explicit(&event->period_ns, memory_order_relaxed);
    registers_from_context(&thread->space->walk.cursor.registers, context);
    if (!capture_stack(thread, &context->uc_stack))
        atomic_fetch_add_explicit(&event->lost, 1, memory_order_relaxed);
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

bool handler_on_signal(struct registry *registry, const siginfo_t *info, ucontext_t *context)
{
    if (UNLIKELY(!signal_is_ours(info))) {
        struct fast_event *const event = fast_event_of(registry, info);
        if (event)
            on_fast_event(registry, event, context);
        return event;
    }
    const uint32_t value = (uintptr_t)info->si_value.sival_ptr & 0xffffff;
    const uint32_t which = value & ((1U << SIGNAL_THREAD_BITS) - 1);
    const enum signal_purpose purpose = value >> SIGNAL_THREAD_BITS;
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
    return signal_is_ours(info) || fast_event_of(registry, info);
}
