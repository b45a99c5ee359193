/* When a perf event's signal cannot be queued, because the user's quota is used up, the kernel
 * sends SIGIO instead, which by default kills. So wherever an event may be armed, a handler stands
 * in for that default, and the host does not see it. */
#include "collector/base/raw_syscall.h"
#include "collector/capture/preload/signals.h"

#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>

enum {
    SEARCHED_FDS_MAX = 1 << 16,
    SEARCH_INTERVAL_NS = SECOND_NS,
    EVENTS_WAIT_NS = 500 * MILLISECOND_NS,
};

static _Atomic bool guarding;
static _Atomic int64_t next_search_ns;

bool overflow_has_had_event(void)
{
    const struct channel *const channel = registry_channel(&library.registry);
    return channel && channel->has_had_event;
}

void overflow_pause_events(void)
{
    if (overflow_has_had_event())
        library.agent->call(CALL_PAUSE_EVENTS, EVENTS_WAIT_NS);
}

static bool is_us(struct f_owner_ex owner)
{
    return owner.pid == RAW_SYSCALL(owner.type == F_OWNER_TID   ? SYS_gettid
                                    : owner.type == F_OWNER_PID ? SYS_getpid
                                                                : SYS_getpgid,
                                    0);
}

static bool sends_us_sigio(long fd)
{
    struct f_owner_ex owner = {0};
    const long flags = RAW_SYSCALL(SYS_fcntl, fd, F_GETFL);
    if (flags < 0 || !(flags & O_ASYNC))
        return false;
    const long number = RAW_SYSCALL(SYS_fcntl, fd, F_GETSIG);
    return (number == 0 || number == SIGIO) &&
           RAW_SYSCALL(SYS_fcntl, fd, F_GETOWN_EX, &owner) == 0 && is_us(owner);
}

/* The signal does not say where it came from. It is the host's if the host has asked for it. */
static bool host_has_asked(void)
{
    struct rlimit limit = {0};
    if (is_confined() || monotonic_ns() < next_search_ns)
        return false;
    RAW_SYSCALL(SYS_prlimit64, 0, RLIMIT_NOFILE, NULL, &limit);
    for (rlim_t fd = 0; fd < MINIMUM(limit.rlim_cur, (rlim_t)SEARCHED_FDS_MAX); fd++)
        if (sends_us_sigio((long)fd))
            return true;
    next_search_ns = monotonic_ns() + SEARCH_INTERVAL_NS;
    return false;
}

static void on_overflow(int number, siginfo_t *info, void *context)
{
    (void)context;
    if (info->si_code == SI_KERNEL && overflow_has_had_event() && !host_has_asked())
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

/* Puts `with` in place of a handler, and leaves any other as it is. Tells the gatherer if that is
 * the host's own. */
static void replace(sighandler_t handler, const struct sigaction *with)
{
    struct sigaction present;
    struct channel *const channel = registry_channel(&library.registry);
    if (REAL(sigaction)(SIGIO, NULL, &present) < 0)
        return;
    if (channel)
        channel->handles_sigio = present.sa_handler != SIG_DFL && present.sa_handler != SIG_IGN &&
                                 present.sa_handler != guard.sa_handler;
    if (present.sa_handler != handler || REAL(sigaction)(SIGIO, with, &present) < 0)
        return;
    if (present.sa_handler != handler)
        REAL(sigaction)(SIGIO, &present, NULL);
    else if (handler == SIG_DFL)
        hide(&present);
}

void overflow_guard(void)
{
    guarding = true;
    signals_publish_action();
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
