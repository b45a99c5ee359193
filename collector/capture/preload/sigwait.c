/* Waiting for signals. A thread that blocked ours where no wrapper saw it must not be handed it. */
#include "collector/capture/handler.h"
#include "collector/capture/preload/signals.h"

EXPORT int sigtimedwait(const sigset_t *set, siginfo_t *info, const struct timespec *timeout)
{
    if (!signal_held || sigismember(set, sampling_signal) != 1)
        return REAL(sigtimedwait)(set, info, timeout);
    if (!this_thread.confined)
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
