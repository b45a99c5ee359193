/* Dispositions. The host can set and read one for our signal as for any other, and gets the
 * instances of it that are not ours; the real handler stays. */
#include "collector/capture/preload/signals.h"

#include "collector/base/explain.h"
#include "collector/base/raw_syscall.h"
#include "collector/capture/handler.h"
#include "collector/capture/preload/io_uring.h"
#include "collector/capture/preload/restarts.h"
#include "collector/capture/profiling.h"

#include <string.h>

enum {
    /* Programs count up from SIGRTMIN; runtimes and emulators take the topmost few. */
    FIRST_CHOICE_BELOW_MAX = 7,
    KERNEL_MASK_BYTES = 8,
    HOST_ACTIONS = 8,
    RESTORER_FLAG = 0x04000000, /* the kernel's SA_RESTORER */
};

_Atomic int sampling_signal;
_Atomic bool signal_held;

static struct {
    _Atomic bool installed;
    /* The host's disposition for our signal. Each change goes in the next slot and is published by
     * its index, so that a handler reads a whole one without a lock. */
    struct sigaction host_actions[HOST_ACTIONS];
    _Atomic unsigned claimed;
    _Atomic unsigned published;
    /* By signal: whether we changed our bit in its handler's mask. */
    _Atomic bool mask_flipped[NSIG];
    _Atomic bool small_stacks;
    _Atomic bool interrupts; /* what siginterrupt was last told about our signal */
} signals;

int signals_change_directly(int number, const struct sigaction *action, struct sigaction *old)
{
    return ((__typeof__(&sigaction))real_if_known(REAL___sigaction))(number, action, old);
}

static struct sigaction host_action(void)
{
    return signals.host_actions[signals.published % HOST_ACTIONS];
}

void signals_publish_action(void)
{
    struct channel *const channel = registry_channel(&library.registry);
    if (channel)
        channel->handles_signal = host_action().sa_handler != SIG_DFL;
}

static void set_host_action(const struct sigaction *action)
{
    const unsigned index = atomic_fetch_add(&signals.claimed, 1) + 1;
    signals.host_actions[index % HOST_ACTIONS] = *action;
    signals.published = index;
    signals_publish_action();
}

bool signals_host_ignores(void)
{
    return signals.installed && host_action().sa_handler == SIG_IGN;
}

bool signals_host_handles(void)
{
    const sighandler_t handler = host_action().sa_handler;
    return handler != SIG_DFL && handler != SIG_IGN;
}

static void send_again(int number, siginfo_t *info)
{
    const long tid = RAW_SYSCALL(SYS_gettid);
    if (info->si_code == SI_TKILL)
        RAW_SYSCALL(SYS_rt_tgsigqueueinfo, RAW_SYSCALL(SYS_getpid), tid, number, info);
    else
        RAW_SYSCALL(SYS_rt_sigqueueinfo, tid, number, info);
}

static void run_host_handler(struct sigaction *action, int number, siginfo_t *info,
                             ucontext_t *context)
{
    if (action->sa_flags & SA_RESETHAND)
        set_host_action(&(struct sigaction){.sa_handler = SIG_DFL});
    uint64_t mask, interrupted_mask;
    if (!(action->sa_flags & SA_NODEFER))
        sigaddset(&action->sa_mask, number);
    memcpy(&mask, &action->sa_mask, sizeof mask);
    memcpy(&interrupted_mask, &context->uc_sigmask, sizeof interrupted_mask);
    mask |= interrupted_mask;
    RAW_SYSCALL(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, KERNEL_MASK_BYTES);
    if (action->sa_flags & SA_SIGINFO)
        action->sa_sigaction(number, info, context);
    else
        action->sa_handler(number);
}

/* A thread that no wrapper saw start may have inherited a filter. */
bool signals_may_call_kernel(void)
{
    return !is_confined() && (this_thread.counted || !library.registry.any_confined);
}

/* Not inlined, so that taking a sample does not pay for this stack frame. */
__attribute__((noinline)) static void pass_to_host(int number, siginfo_t *info, ucontext_t *context)
{
    struct sigaction action = host_action();
    if (this_thread.own) {
        library.agent->own_thread_signalled(true);
        send_again(number, info);
    } else if (!sigismember(&context->uc_sigmask, number) &&
               masks_host_blocks(&context->uc_sigmask)) {
        /* It must stay pending, for sigwait or for later. Only a real block does that, and then
         * our own instances would wait with it, so the signal is lost to us. */
        signal_held = false;
        profiling_lose_signal(&library.registry);
        if (overflow_has_had_event() && signals_may_call_kernel())
            library.agent->call(CALL_PAUSE_EVENTS, 0);
        sigaddset(&context->uc_sigmask, number);
        send_again(number, info);
    } else if (action.sa_handler == SIG_DFL) {
        signals_change_directly(number, &action, NULL);
        send_again(number, info);
    } else if (action.sa_handler != SIG_IGN) {
        run_host_handler(&action, number, info, context);
    }
}

HOT static void on_signal(int number, siginfo_t *info, void *context)
{
    if (UNLIKELY(!handler_on_signal(&library.registry, info, context)))
        pass_to_host(number, info, context);
    else if (info->si_code != SI_QUEUE && io_uring_looks_interrupted(context) &&
             signals_may_call_kernel())
        io_uring_resume(context, number);
    else if (TICK_INTERRUPTS_WAITS && info->si_code == SI_TIMER &&
             signal_purpose_of(info) == SIGNAL_CPU && signals_may_call_kernel())
        restarts_note_tick(context);
}

static int choose_signal(void)
{
    struct sigaction present;
    /* Threads that outlived a stop have the last one unblocked. */
    if (sampling_signal && signals_change_directly(sampling_signal, NULL, &present) == 0 &&
        present.sa_handler == SIG_DFL)
        return sampling_signal;
    for (int number = SIGRTMAX - FIRST_CHOICE_BELOW_MAX; number >= SIGRTMIN; number--)
        if (signals_change_directly(number, NULL, &present) == 0 && present.sa_handler == SIG_DFL)
            return number;
    return SIGRTMAX - FIRST_CHOICE_BELOW_MAX;
}

int signals_take(int wanted, struct reason *why)
{
    /* After a stop that did not finish, a perf event may still send it. */
    const bool keeps = signal_held && (wanted == 0 || wanted == sampling_signal);
    if (signal_held && !keeps && overflow_has_had_event())
        return explain(why, -EBUSY, "the last run may still send signal %d", sampling_signal);
    if (signals.installed && !keeps)
        signals_give_back();
    const int number = keeps ? sampling_signal : wanted ? wanted : choose_signal();
    struct sigaction ours = {.sa_sigaction = on_signal,
                             .sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK};
    /* sigfillset would leave out the signal that cancels threads. */
    memset(&ours.sa_mask, 0xff, sizeof ours.sa_mask);
    struct sigaction theirs;
    if (!keeps && signals_change_directly(number, NULL, &theirs) == 0)
        set_host_action(&theirs);
    if (signals_change_directly(number, &ours, NULL) < 0)
        return explain_errno(why, -errno, "cannot handle signal %d", number);
    sampling_signal = number;
    signals.installed = signal_held = true;
    masks_adopt();
    return number;
}

static void flip(sigset_t *set, int number)
{
    if (sigismember(set, number))
        sigdelset(set, number);
    else
        sigaddset(set, number);
}

/* A handler that blocks everything should still be sampled, unless it may be on a stack with no
 * room for a second signal. */
static bool must_flip(const struct sigaction *action)
{
    if (!signal_held || action->sa_handler == SIG_DFL || action->sa_handler == SIG_IGN)
        return false;
    const bool must_block = signals.small_stacks && action->sa_flags & SA_ONSTACK;
    return must_block != (sigismember(&action->sa_mask, sampling_signal) == 1);
}

/* An action as the C library and the kernel would have stored it. */
static struct sigaction as_stored(const struct sigaction *action)
{
    struct sigaction stored = *action, real = {0};
    sigdelset(&stored.sa_mask, SIGKILL);
    sigdelset(&stored.sa_mask, SIGSTOP);
    if (signals_change_directly(sampling_signal, NULL, &real) == 0 &&
        real.sa_flags & RESTORER_FLAG && !(stored.sa_flags & RESTORER_FLAG)) {
        stored.sa_flags |= RESTORER_FLAG;
        stored.sa_restorer = real.sa_restorer;
    }
    return stored;
}

static int change_other(int number, const struct sigaction *action, struct sigaction *old)
{
    struct sigaction changed;
    const bool flipping = action && must_flip(action);
    if (flipping) {
        changed = *action;
        flip(&changed.sa_mask, sampling_signal);
    }
    const bool keeps_guard = action && overflow_stands_in(number, action->sa_handler);
    if (keeps_guard)
        changed = as_stored(action);
    if ((keeps_guard ? overflow_set_default(&changed, old)
                     : REAL(sigaction)(number, flipping ? &changed : action, old)) < 0)
        return -1;
    overflow_after_change(number, old);
    if (old && signals.mask_flipped[number])
        flip(&old->sa_mask, sampling_signal);
    if (action && signals.mask_flipped[number] != flipping && is_our_process())
        signals.mask_flipped[number] = flipping;
    return 0;
}

static void review_handlers(void)
{
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if (number != sampling_signal && change_other(number, NULL, &action) == 0 &&
            must_flip(&action) != signals.mask_flipped[number])
            change_other(number, &action, NULL);
    }
}

bool signals_wait_for_handlers(void)
{
    return signals.small_stacks;
}

void signals_spare_alternate_stacks(void)
{
    if (!atomic_exchange(&signals.small_stacks, true) && signal_held && !is_confined())
        review_handlers();
}

void signals_give_back(void)
{
    const struct sigaction ignore = {.sa_handler = SIG_IGN}, theirs = host_action();
    const bool was_held = atomic_exchange(&signal_held, false);
    /* Ignoring it throws away any of ours that are still queued. */
    if (was_held)
        signals_change_directly(sampling_signal, &ignore, NULL);
    if (atomic_exchange(&signals.installed, false))
        signals_change_directly(sampling_signal, &theirs, NULL);
    overflow_unguard();
    review_handlers();
    masks_make_real();
    signal_stacks_give_back();
}

bool signals_displaced(void)
{
    struct sigaction real;
    /* We ignore it ourselves for a moment, around exec. */
    if (!signals.installed || signals_change_directly(sampling_signal, NULL, &real) < 0 ||
        real.sa_sigaction == on_signal || real.sa_handler == SIG_IGN)
        return !signals.installed;
    signals.installed = signal_held = false;
    return true;
}

EXPORT int sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
    if (!signals.installed || number <= 0 || number >= NSIG)
        return REAL(sigaction)(number, action, old);
    if (number != sampling_signal)
        return change_other(number, action, old);

    const struct sigaction before = host_action();
    if (is_our_process()) {
        if (action) {
            const struct sigaction stored = as_stored(action);
            set_host_action(&stored);
        }
    } else {
        /* Another process, which has no timers, and may be sharing our memory. */
        struct sigaction real;
        signals_change_directly(number, action, &real);
        if (old)
            *old = real.sa_sigaction == on_signal ? before : real;
        return 0;
    }
    if (old)
        *old = before;
    return 0;
}

struct kernel_action {
    sighandler_t handler;
    unsigned long flags;
    void (*restorer)(void);
    unsigned long mask[sizeof(uint64_t) / sizeof(long)]; /* a uint64_t would be padded on ARM */
};

int signals_change_raw(const void *action, void *old)
{
    const struct kernel_action *const given = action;
    struct sigaction wanted = {0}, before;
    if (given) {
        wanted.sa_handler = given->handler;
        wanted.sa_flags = (int)given->flags;
        wanted.sa_restorer = given->restorer;
        memcpy(&wanted.sa_mask, &given->mask, sizeof given->mask);
    }
    if (sigaction(sampling_signal, given ? &wanted : NULL, &before) < 0)
        return -1;
    struct kernel_action was = {
        before.sa_handler, (unsigned)before.sa_flags, before.sa_restorer, {0}};
    memcpy(&was.mask, &before.sa_mask, sizeof was.mask);
    if (old)
        memcpy(old, &was, sizeof was);
    return 0;
}

static bool is_ours(int number)
{
    return signals.installed && number == sampling_signal;
}

static bool needs_our_sigaction(int number, sighandler_t handler)
{
    return is_ours(number) || overflow_stands_in(number, handler);
}

/* The older calls reach the C library's own sigaction directly. */
static sighandler_t set_by_sigaction(int number, sighandler_t handler, int flags)
{
    if (handler == SIG_ERR) {
        errno = EINVAL;
        return SIG_ERR;
    }
    struct sigaction action = {.sa_handler = handler, .sa_flags = flags}, old;
    if (!(flags & SA_NODEFER))
        sigaddset(&action.sa_mask, number);
    return sigaction(number, &action, &old) == 0 ? old.sa_handler : SIG_ERR;
}

static sighandler_t set_other(sighandler_t (*real)(int, sighandler_t), int number,
                              sighandler_t handler)
{
    struct sigaction old = {.sa_handler = real(number, handler)};
    if (old.sa_handler == SIG_ERR)
        return SIG_ERR;
    if (signals.mask_flipped[number] && is_our_process())
        signals.mask_flipped[number] = false;
    overflow_after_change(number, &old);
    return old.sa_handler;
}

EXPORT sighandler_t signal(int number, sighandler_t handler)
{
    const int flags = is_ours(number) && signals.interrupts ? 0 : SA_RESTART;
    return needs_our_sigaction(number, handler) ? set_by_sigaction(number, handler, flags)
                                                : set_other(REAL(signal), number, handler);
}

/* The C library's would take SA_RESTART from the real handler. */
EXPORT int siginterrupt(int number, int interrupts)
{
    if (!is_ours(number))
        return ((int (*)(int, int))real_get(REAL_siginterrupt))(number, interrupts);
    struct sigaction action = host_action();
    action.sa_flags = interrupts ? action.sa_flags & ~SA_RESTART : action.sa_flags | SA_RESTART;
    signals.interrupts = interrupts;
    return sigaction(number, &action, NULL);
}

EXPORT int sigignore(int number)
{
    return sigaction(number, &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
}

EXPORT sighandler_t sigset(int number, sighandler_t handler)
{
    sigset_t only, blocked;
    struct sigaction action = {.sa_handler = handler}, old;
    sigemptyset(&only);
    if (sigaddset(&only, number) < 0 ||
        sigaction(number, handler == SIG_HOLD ? NULL : &action, &old) < 0 ||
        sigprocmask(handler == SIG_HOLD ? SIG_BLOCK : SIG_UNBLOCK, &only, &blocked) < 0)
        return SIG_ERR;
    return sigismember(&blocked, number) ? SIG_HOLD : old.sa_handler;
}

#ifdef __GLIBC__
EXPORT sighandler_t sysv_signal(int number, sighandler_t handler)
{
    return needs_our_sigaction(number, handler)
               ? set_by_sigaction(number, handler, (int)(SA_RESETHAND | SA_NODEFER))
               : set_other(REAL(sysv_signal), number, handler);
}

/* Other names for the same, which headers pick by the standard that a program asks for. */
EXPORT sighandler_t bsd_signal(int number, sighandler_t handler) __THROW
    __attribute__((alias("signal")));
EXPORT int __sigaction(int number, const struct sigaction *action, struct sigaction *old) __THROW
    __attribute__((alias("sigaction")));
EXPORT sighandler_t ssignal(int number, sighandler_t handler) __attribute__((alias("signal")));
EXPORT sighandler_t __sysv_signal(int number, sighandler_t handler)
    __attribute__((alias("sysv_signal")));
#else
EXPORT sighandler_t bsd_signal(int number, sighandler_t handler) __attribute__((alias("signal")));
#endif
