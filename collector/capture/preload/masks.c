/* Signal masks. Our signal is never really blocked, but the host reads back what it set.
 *
 * Masks also change where no wrapper sees: in siglongjmp, setcontext and around handlers. So what
 * the host believes is not stored outright. It is taken to be the real state of a neighbouring
 * signal, the witness, since programs block real-time signals all together or not at all; a thread
 * only remembers if it last told the two apart. */
#include "collector/capture/preload/signals.h"

#include <string.h>

static int witness(void)
{
    return sampling_signal == SIGRTMIN ? sampling_signal + 1 : sampling_signal - 1;
}

static bool has(const sigset_t *set, int number)
{
    return sigismember(set, number) == 1;
}

static void put(sigset_t *set, int number, bool member)
{
    if (member)
        sigaddset(set, number);
    else
        sigdelset(set, number);
}

bool masks_host_blocks(const sigset_t *real)
{
    return (has(real, sampling_signal) && !this_thread.signal_barred) ||
           has(real, witness()) != this_thread.mask_differs;
}

static void change_ours(int how, sigset_t *old)
{
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, sampling_signal);
    REAL(pthread_sigmask)(how, &only, old);
}

void masks_adopt(void)
{
    sigset_t old;
    if (!signal_held || this_thread.signal_barred)
        return;
    change_ours(SIG_UNBLOCK, &old);
    if (has(&old, sampling_signal) || !this_thread.mask_adopted)
        this_thread.mask_differs = has(&old, sampling_signal) != has(&old, witness());
    this_thread.mask_adopted = true;
}

void masks_bar_signal(bool signal_barred)
{
    masks_adopt();
    change_ours(signal_barred ? SIG_BLOCK : SIG_UNBLOCK, NULL);
    this_thread.signal_barred = signal_barred;
}

void masks_leave_alone(sigset_t *set)
{
    sigdelset(set, sampling_signal);
    sigdelset(set, witness());
}

bool masks_make_real(void)
{
    sigset_t real;
    if (!this_thread.mask_adopted || REAL(pthread_sigmask)(SIG_BLOCK, NULL, &real) != 0 ||
        has(&real, sampling_signal) || !masks_host_blocks(&real))
        return false;
    change_ours(SIG_BLOCK, NULL);
    return true;
}

static bool after_change(int how, bool before, bool named)
{
    if (how == SIG_SETMASK)
        return named;
    return how == SIG_BLOCK ? before || named : before && !named;
}

static int change_mask(int how, const sigset_t *set, sigset_t *old)
{
    const int ours = sampling_signal;
    sigset_t wanted, before;
    if (set) {
        wanted = *set;
        put(&wanted, ours,
            this_thread.signal_barred ? how != SIG_UNBLOCK : how == SIG_UNBLOCK && has(set, ours));
    }
    const bool names_ours = set && has(set, ours), names_witness = set && has(set, witness());
    const int error = REAL(pthread_sigmask)(how, set ? &wanted : NULL, &before);
    if (error != 0)
        return error;
    const bool believed =
        this_thread.mask_adopted ? masks_host_blocks(&before) : has(&before, ours);
    const bool witness_blocked = has(&before, witness());
    this_thread.mask_differs = set ? after_change(how, believed, names_ours) !=
                                         after_change(how, witness_blocked, names_witness)
                                   : believed != witness_blocked;
    this_thread.mask_adopted = true;
    if (old) {
        /* Only the kernel's part of the set is written, as by the real call. */
        memcpy(old, &before, sizeof(uint64_t));
        put(old, ours, believed);
    }
    return 0;
}

EXPORT int pthread_sigmask(int how, const sigset_t *set, sigset_t *old)
{
    if (signal_held && !this_thread.own)
        return change_mask(how, set, old);
    if (this_thread.mask_adopted) {
        masks_make_real();
        this_thread.mask_adopted = false;
    }
    return REAL(pthread_sigmask)(how, set, old);
}

EXPORT int sigprocmask(int how, const sigset_t *set, sigset_t *old)
{
    const int error = pthread_sigmask(how, set, old);
    if (error != 0)
        errno = error;
    return error != 0 ? -1 : 0;
}

static int change_one(int how, int number)
{
    sigset_t only;
    sigemptyset(&only);
    return sigaddset(&only, number) < 0 ? -1 : sigprocmask(how, &only, NULL);
}

EXPORT int sighold(int number)
{
    return change_one(SIG_BLOCK, number);
}

EXPORT int sigrelse(int number)
{
    return change_one(SIG_UNBLOCK, number);
}
