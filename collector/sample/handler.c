/* Runs in signal handlers: nothing here calls the C library or uses thread-local storage. */
#include "collector/sample/handler.h"

#include "collector/base/signal_stack.h"
#include "collector/sample/capture.h"
#include "collector/sample/freeze.h"
#include "collector/sample/sleeper_arch.h"
#include "collector/sample/timers.h"

/* The kernel restores the alternate stack from the context, which spares a system call. */
static void meet_foreign_thread(struct thread *thread, ucontext_t *context)
{
    if (context->uc_stack.ss_size == 0)
        context->uc_stack = (stack_t){.ss_sp = thread->signal_stack, .ss_size = SIGNAL_STACK_BYTES};
    atomic_store_explicit(&thread->handle,
                          (uintptr_t)__builtin_thread_pointer() - registry.pointer_above_handle,
                          memory_order_relaxed);
}

static void sample_cpu(struct thread *thread, const siginfo_t *info, ucontext_t *context)
{
    if (info->si_timerid != atomic_load_explicit(&thread->timer, memory_order_acquire))
        return;
    const int64_t elapsed_ns = (1 + (int64_t)info->si_overrun) *
                               atomic_load_explicit(&thread->period_ns, memory_order_relaxed);
    const int64_t expired_ns =
        atomic_fetch_add_explicit(&thread->expired_ns, elapsed_ns, memory_order_relaxed) +
        elapsed_ns;
    /* If this interrupted another capture, the next sample carries the time. */
    if (atomic_load_explicit(&thread->capturing, memory_order_relaxed))
        return;
    const int64_t weight_ns = timer_charge(thread, expired_ns);
    if (weight_ns == 0)
        return;
    capture_begin(thread, PROFILE_CPU)->values[0] = weight_ns;
    registers_from_context(&thread->space->walk.cursor.registers, context);
    if (!capture_stack(thread, &context->uc_stack))
        atomic_fetch_add_explicit(&thread->lost_ns, weight_ns, memory_order_relaxed);
    if (UNLIKELY(atomic_load_explicit(&thread->foreign, memory_order_relaxed)))
        meet_foreign_thread(thread, context);
}

/* See look_wait_of_answer for the record's values. */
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

bool handler_on_signal(const siginfo_t *info, ucontext_t *context)
{
    if (!signal_is_ours(info))
        return false;
    const uint32_t value = (uintptr_t)info->si_value.sival_ptr & 0xffffff;
    const uint32_t which = value & ((1U << SIGNAL_THREAD_BITS) - 1);
    const enum signal_purpose purpose = value >> SIGNAL_THREAD_BITS;
    if (purpose == SIGNAL_WAKE) {
        atomic_store(&registry.waking, false);
        return true;
    }
    struct thread *const thread = purpose != SIGNAL_CPU     ? thread_find((pid_t)which)
                                  : which < registry_used() ? &registry.threads[which]
                                                            : NULL;
    if (!thread)
        return true;
    atomic_store_explicit(&thread->unanswered, 0, memory_order_relaxed);
    if (purpose == SIGNAL_CPU)
        sample_cpu(thread, info, context);
    else if (purpose == SIGNAL_STACK)
        answer_with_stack(thread, context);
    else
        freeze_answer(thread, context);
    return true;
}
