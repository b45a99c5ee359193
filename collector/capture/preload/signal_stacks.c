/* Alternate stacks. A thread has ours whenever the host has given it none, and the host reads back
 * only its own. */
#include "collector/capture/preload/signals.h"
#include "collector/capture/registry.h"
#include "collector/capture/signal_stack.h"

#include <sys/auxv.h>

enum {
    HANDLER_BYTES = 2048,   /* what our handler needs beyond the kernel's frame */
    ROOMY_BYTES = 32 << 10, /* beyond two frames, what a host's handler is assumed to stay within */
};

static const stack_t no_stack = {.ss_flags = SS_DISABLE};

static size_t kernel_frame_bytes(void)
{
    const int saved_errno = errno;
    const size_t bytes = getauxval(AT_MINSIGSTKSZ);
    errno = saved_errno;
    /* The figure allows for matrix registers, which few programs ask the kernel for. */
    const size_t usual = MAXIMUM(4 * KIB, sizeof(siginfo_t) + sizeof(ucontext_t) + KIB);
    return bytes == 0 || bytes > usual ? usual : bytes;
}

void signal_stacks_give_back(void)
{
    stack_t present;
    const stack_t *const theirs =
        this_thread.unusable_stack.ss_size ? &this_thread.unusable_stack : &no_stack;
    if (REAL(sigaltstack)(NULL, &present) == 0 && signal_stack_is_ours(&present))
        REAL(sigaltstack)(theirs, NULL);
    this_thread.unusable_stack.ss_size = 0;
}

EXPORT int sigaltstack(const stack_t *stack, stack_t *old)
{
    const stack_t hidden = this_thread.unusable_stack;
    stack_t before;
    if (REAL(sigaltstack)(stack, &before) < 0)
        return -1;

    const stack_t given = stack ? *stack : no_stack;
    const bool enabling = !(given.ss_flags & SS_DISABLE);
    if (enabling && given.ss_size < 2 * kernel_frame_bytes() + ROOMY_BYTES)
        signals_spare_alternate_stacks();
    const bool unusable = enabling && given.ss_size < kernel_frame_bytes() + HANDLER_BYTES;
    if (stack)
        this_thread.unusable_stack.ss_size = 0;
    if (stack && (!enabling || unusable) && this_thread.slot && signal_held) {
        const stack_t ours = {.ss_sp = this_thread.slot->signal_stack,
                              .ss_size = SIGNAL_STACK_BYTES};
        REAL(sigaltstack)(&ours, NULL);
        if (unusable)
            this_thread.unusable_stack = given;
    }
    if (old)
        *old = !signal_stack_is_ours(&before) ? before : hidden.ss_size ? hidden : no_stack;
    return 0;
}
