/* When a perf event's signal cannot be queued, because the user's quota is used up, the kernel
 * sends SIGIO instead, which by default kills. So wherever an event may be armed, a handler stands
 * in for that default, and the host does not see it. */
#include "collector/capture/preload/signals.h"

#include <string.h>

static _Atomic bool guarding;

static bool has_had_event(void)
{
    const struct channel *const channel = registry_channel(&library.registry);
    for (size_t i = 0; channel && i < FAST_EVENTS_MAX; i++)
        if (channel->fast_events[i].used)
            return true;
    return false;
}

static void on_overflow(int number, siginfo_t *info, void *context)
{
    (void)context;
    if (info->si_code == SI_KERNEL && has_had_event())
        return;
    REAL_FOUND(sigaction)(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    (void)raise(number);
}

static const struct sigaction guard = {.sa_sigaction = on_overflow,
                                       .sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK};

/* What went with the default action when the host last set it. Each part is only read back. */
static struct {
    _Atomic int flags;
    _Atomic uint64_t mask;
    void (*_Atomic restorer)(void);
} hidden;

static void hide(const struct sigaction *action)
{
    uint64_t mask;
    memcpy(&mask, &action->sa_mask, sizeof mask);
    hidden.flags = action->sa_flags;
    hidden.mask = mask;
    hidden.restorer = action->sa_restorer;
}

static struct sigaction hidden_action(void)
{
    struct sigaction action = {
        .sa_handler = SIG_DFL, .sa_flags = hidden.flags, .sa_restorer = hidden.restorer};
    memcpy(&action.sa_mask, &(uint64_t){hidden.mask}, sizeof(uint64_t));
    return action;
}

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
        hide(&present);
}

void overflow_guard(void)
{
    guarding = true;
    replace(SIG_DFL, &guard);
}

void overflow_unguard(void)
{
    const struct sigaction action = hidden_action();
    if (atomic_exchange(&guarding, false))
        replace(guard.sa_handler, &action);
}

bool overflow_stands_in(int number, sighandler_t handler)
{
    return number == SIGIO && handler == SIG_DFL && guarding && is_our_process();
}

int overflow_set_default(const struct sigaction *action, struct sigaction *old)
{
    if (REAL(sigaction)(SIGIO, &guard, old) < 0)
        return -1;
    if (old && old->sa_handler == guard.sa_handler)
        *old = hidden_action();
    hide(action);
    return 0;
}

void overflow_after_change(int number, struct sigaction *old)
{
    if (number != SIGIO || !guarding)
        return;
    if (old && old->sa_handler == guard.sa_handler)
        *old = hidden_action();
    /* A handler with SA_RESETHAND may have gone. A child of vfork must not write to `hidden`. */
    if (is_our_process())
        replace(SIG_DFL, &guard);
}
