/* See restarts.h. The first argument is lost with the system call's result, so the handler cannot
 * repeat the call. It leaves word for the function's wrapper, which does. */
#include "collector/capture/preload/restarts.h"

#include "collector/base/raw_syscall.h"
#include "collector/capture/preload/signals.h"

enum { WAIT_ARGUMENTS = 6, NONE = -1, ANY_RESULT = 0 };

enum timeout {
    UNCHANGED, /* absolute, updated by the call, or of a sleep, which is hit only as it begins */
    MILLISECONDS,
    TIMESPEC32,
    TIMESPEC64,
};

struct wait {
    enum real_function function;
    long failure; /* its result when it is interrupted */
    enum timeout timeout;
    int mask_index;
    int timeout_index;
};

union time_left {
    struct timespec wide;
    struct timespec32 narrow;
};

typedef long waiting_function(long, long, long, long, long, long);

static THREAD_LOCAL volatile bool was_hit;

static uint64_t our_bit(void)
{
    return UINT64_C(1) << (sampling_signal - 1);
}

/* A signal of the host's that is pending too has a right to the EINTR. One whose handler has been
 * set up already has replaced the result in `context`. */
void restarts_note_tick(const ucontext_t *context)
{
    uint64_t pending = 0, blocked;
    if ((long)context->uc_mcontext.arm_r0 != -EINTR ||
        RAW_SYSCALL(SYS_rt_sigpending, &pending, sizeof pending) < 0)
        return;
    __builtin_memcpy(&blocked, &context->uc_sigmask, sizeof blocked);
    was_hit = !(pending & ~blocked & ~our_bit());
}

/* Not by clock_gettime, which the host may have replaced. */
static int64_t now_ns(void)
{
    struct timespec time = {0};
    RAW_SYSCALL(SYS_clock_gettime64, CLOCK_MONOTONIC, &time);
    return timespec_ns(time);
}

static bool has_timeout(enum timeout kind, long timeout)
{
    return kind == MILLISECONDS ? timeout > 0 : kind != UNCHANGED && timeout != 0;
}

/* Returns what to pass instead. */
static long shorten(enum timeout kind, long timeout, int64_t passed_ns, union time_left *left)
{
    if (kind == MILLISECONDS)
        return (long)MAXIMUM(timeout - passed_ns / MILLISECOND_NS, 0);
    const union time_left *const given = (const void *)timeout;
    const bool is_wide = kind == TIMESPEC64;
    int64_t seconds = is_wide ? given->wide.tv_sec : given->narrow.tv_sec;
    int64_t rest_ns = is_wide ? given->wide.tv_nsec : given->narrow.tv_nsec;
    rest_ns -= passed_ns % SECOND_NS;
    seconds -= passed_ns / SECOND_NS + (rest_ns < 0);
    rest_ns = seconds < 0 ? 0 : (rest_ns + SECOND_NS) % SECOND_NS;
    seconds = MAXIMUM(seconds, 0);
    if (is_wide)
        left->wide = (struct timespec){.tv_sec = seconds, .tv_nsec = (long)rest_ns};
    else
        left->narrow = (struct timespec32){(int32_t)seconds, (int32_t)rest_ns};
    return (long)left;
}

static bool failed_with_eintr(const struct wait *wait, long result)
{
    return wait->failure == ANY_RESULT ? errno == EINTR : result == wait->failure;
}

/* A tick anywhere in a handler that holds our signal back arrives as that handler returns, and
 * would seem to have caused the handler's EINTR. So here it is kept from the wait instead. */
__attribute__((always_inline)) static inline long call_blocked(waiting_function *real,
                                                               const long *a)
{
    const uint64_t ours = our_bit();
    uint64_t before = 0;
    RAW_SYSCALL(SYS_rt_sigprocmask, SIG_BLOCK, &ours, &before, sizeof ours);
    const long result = real(a[0], a[1], a[2], a[3], a[4], a[5]);
    if (!(before & ours))
        RAW_SYSCALL(SYS_rt_sigprocmask, SIG_UNBLOCK, &ours, NULL, sizeof ours);
    return result;
}

__attribute__((always_inline)) static inline long repeat_if_hit(const struct wait *wait, long *a)
{
    waiting_function *const real = real_get(wait->function);
    const bool is_sampled = signal_held && !this_thread.own && signals_may_call_kernel();
    sigset_t mask;
    union time_left left;
    /* Such a caller relies on each of its own signals' EINTR, so nothing may be repeated. */
    const bool has_mask = wait->mask_index != NONE && a[wait->mask_index];
    if (is_sampled && has_mask && !signals_host_handles()) {
        mask = *(const sigset_t *)a[wait->mask_index];
        sigaddset(&mask, sampling_signal);
        a[wait->mask_index] = (long)&mask;
    }
    const bool repeats = is_sampled && !has_mask;
    if (repeats && signals_wait_for_handlers())
        return call_blocked(real, a);
    const long timeout = a[wait->timeout_index];
    const int64_t began_ns = repeats && has_timeout(wait->timeout, timeout) ? now_ns() : 0;
    for (const int saved_errno = errno;; errno = saved_errno) {
        was_hit = false;
        const long result = real(a[0], a[1], a[2], a[3], a[4], a[5]);
        const bool again = repeats && was_hit && failed_with_eintr(wait, result);
        was_hit = false; /* this may be a handler's wait, within another */
        if (!again)
            return result;
        if (began_ns)
            a[wait->timeout_index] = shorten(wait->timeout, timeout, now_ns() - began_ns, &left);
    }
}

/* Each of these functions takes at most six words, and ignores any more. */
#define WRAP(name, ...)                                                                            \
    long repeating_##name(long, long, long, long, long, long) __asm__(#name);                      \
    EXPORT long repeating_##name(long a, long b, long c, long d, long e, long f)                   \
    {                                                                                              \
        static const struct wait wait = {REAL_##name, __VA_ARGS__};                                \
        return repeat_if_hit(&wait, (long[WAIT_ARGUMENTS]){a, b, c, d, e, f});                     \
    }
#define WRAP_PLAIN(name, failure) WRAP(name, failure, UNCHANGED, NONE, 0)

WRAP(poll, -1, MILLISECONDS, NONE, 2)
WRAP(__poll_chk, -1, MILLISECONDS, NONE, 2)
WRAP(ppoll, -1, TIMESPEC32, 3, 2)
WRAP(__ppoll_chk, -1, TIMESPEC32, 3, 2)
WRAP(__ppoll64, -1, TIMESPEC64, 3, 2)
WRAP(pselect, -1, TIMESPEC32, 5, 4)
WRAP(__pselect64, -1, TIMESPEC64, 5, 4)
WRAP(epoll_wait, -1, MILLISECONDS, NONE, 3)
WRAP(epoll_pwait, -1, MILLISECONDS, 4, 3)
WRAP(sigsuspend, -1, UNCHANGED, 0, 0)
WRAP_PLAIN(select, -1)
WRAP_PLAIN(__select64, -1)
WRAP_PLAIN(nanosleep, -1)
WRAP_PLAIN(__nanosleep64, -1)
WRAP_PLAIN(clock_nanosleep, EINTR)
WRAP_PLAIN(__clock_nanosleep_time64, EINTR)
WRAP_PLAIN(thrd_sleep, -1)
WRAP_PLAIN(__thrd_sleep64, -1)
WRAP_PLAIN(usleep, -1)
WRAP_PLAIN(sleep, ANY_RESULT)
WRAP_PLAIN(pause, -1)
WRAP_PLAIN(sem_timedwait, -1)
WRAP_PLAIN(__sem_timedwait64, -1)
WRAP_PLAIN(sem_clockwait, -1)
WRAP_PLAIN(__sem_clockwait64, -1)
WRAP_PLAIN(semop, -1)
WRAP_PLAIN(msgrcv, -1)
WRAP_PLAIN(msgsnd, -1)
