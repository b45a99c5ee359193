/* Runs in signal handlers. */
#include "collector/capture/interrupted.h"

#include "collector/base/raw_syscall.h"
#include "collector/base/signal_context.h"
#include "collector/capture/stack_reader.h"

enum { WAITING_HANDLERS_MAX = 8 };

/* SIG_DFL if it cannot be told, as once the kernel has reset a handler that runs only once. */
static uint64_t handler_of(const struct thread *thread, int number)
{
    uintptr_t action[5] = {(uintptr_t)SIG_DFL}; /* three words, and a mask */
    if (!thread_may_be_confined(thread))
        RAW_SYSCALL(SYS_rt_sigaction, number, NULL, action, sizeof(uint64_t));
    return action[0];
}

/* Blocking more signals is harmless in the handler, and shows whether an address can be read. */
static bool can_read(const struct thread *thread, uint64_t address)
{
    return !thread_may_be_confined(thread) &&
           RAW_SYSCALL(SYS_rt_sigprocmask, SIG_BLOCK, address, NULL, sizeof(uint64_t)) == 0;
}

static bool has_yet_to_run(const struct thread *thread, const ucontext_t *context,
                           const struct handler_entry *entry)
{
    const uint64_t handler = handler_of(thread, entry->number);
    const uint64_t last = (uintptr_t)entry->interrupted + CONTEXT_READ_BYTES - sizeof(uint64_t);
    /* Our own signal's frame lies just below the stack pointer, or on a stack of its own. */
    const bool is_on_known_page = (entry->sp - 1) / PAGE_BYTES_MIN == last / PAGE_BYTES_MIN;
    return (handler == entry->pc || handler == (uintptr_t)SIG_DFL) &&
           (thread_may_be_confined(thread)
                ? is_on_known_page
                : can_read(thread, (uintptr_t)entry->interrupted) && can_read(thread, last)) &&
           context_follows(context, entry->interrupted);
}

HOT ucontext_t *interrupted_context(const struct thread *thread, ucontext_t *context)
{
    for (int i = 0; i < WAITING_HANDLERS_MAX; i++) {
        const struct handler_entry entry = context_handler_entry(context);
        if (LIKELY(entry.number == 0) || !has_yet_to_run(thread, context, &entry))
            break;
        context = entry.interrupted;
    }
    return context;
}
