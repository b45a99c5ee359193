/* Waiting for signals. A thread that blocked ours where no wrapper saw it must not be handed it. */
#include "collector/base/raw_syscall.h"
#include "collector/capture/handler.h"
#include "collector/capture/preload/signals.h"

enum { KEPT_SIGNALS_MAX = 8 };

/* The thread's own signals come out before the process's, and ours are all the thread's. */
void sigwait_discard_ours(void)
{
    const uint64_t set = UINT64_C(1) << (sampling_signal - 1);
    siginfo_t kept[KEPT_SIGNALS_MAX];
    size_t count = 0;
    while (count < KEPT_SIGNALS_MAX && RAW_SYSCALL(SYS_rt_sigtimedwait, &set, &kept[count],
                                                   &(struct timespec){0}, sizeof set) > 0)
        count += !handler_owns_signal(&library.registry, &kept[count]);
    for (size_t i = 0; i < count; i++)
        RAW_SYSCALL(SYS_rt_tgsigqueueinfo, getpid(), gettid(), sampling_signal, &kept[i]);
}

EXPORT int sigtimedwait(const sigset_t *set, siginfo_t *info, const struct timespec *timeout)
{
    if (!(signal_held || library.running) || sigismember(set, sampling_signal) != 1)
        return REAL(sigtimedwait)(set, info, timeout);
    if (!is_confined())
        masks_adopt();
    /* One of ours can only have been pending already, so no time has passed. */
    siginfo_t received;
    int number;
    do
        number = REAL(sigtimedwait)(set, &received, timeout);
    while (number == sampling_signal && handler_owns_signal(&library.registry, &received));
    if (number > 0 && info)
        *info = received;
    return number;
}

EXPORT int sigwaitinfo(const sigset_t *set, siginfo_t *info)
{
    return sigtimedwait(set, info, NULL);
}

EXPORT int sigwait(const sigset_t *set, int *number)
{
    int received;
    do
        received = sigtimedwait(set, NULL, NULL);
    while (received < 0 && errno == EINTR);
    if (received < 0)
        return errno;
    *number = received;
    return 0;
}
