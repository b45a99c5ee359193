/* When a perf event's signal cannot be queued, because the user's quota is used up, the kernel
 * sends SIGIO instead, which by default kills. So from the first event on, a handler stands in for
 * that default, and the host does not see it. */
#include "collector/capture/preload/signals.h"

static _Atomic bool guarding;

static void on_overflow(int number, siginfo_t *info, void *context)
{
    (void)context;
    if (info->si_code == SI_KERNEL)
        return;
    REAL(sigaction)(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    (void)raise(number);
}

static const struct sigaction guard = {.sa_sigaction = on_overflow,
                                       .sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK};

/* The default action as the host last set it, with its flags and mask. */
static struct sigaction hidden;

/* Puts `with` in place of a handler, and leaves any other as it is. */
static void replace(sighandler_t handler, const struct sigaction *with)
{
    struct sigaction present;
    if (REAL(sigaction)(SIGIO, NULL, &present) < 0 || present.sa_handler != handler ||
        REAL(sigaction)(SIGIO, with, &present) < 0)
        return;
    if (present.sa_handler != handler)
        REAL(sigaction)(SIGIO, &present, NULL);
    else if (handler == SIG_DFL)
        hidden = present;
}

void overflow_guard(void)
{
    guarding = true;
    replace(SIG_DFL, &guard);
}

void overflow_unguard(void)
{
    if (atomic_exchange(&guarding, false))
        replace(guard.sa_handler, &hidden);
}

void overflow_after_change(int number, struct sigaction *old)
{
    if (number != SIGIO || !guarding)
        return;
    if (old && old->sa_handler == guard.sa_handler)
        *old = hidden;
    replace(SIG_DFL, &guard);
}
