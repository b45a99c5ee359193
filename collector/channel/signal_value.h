/* A signal of ours carries a mark, why it was sent, and which thread it is for. */
#pragma once

#include "collector/base/common.h"

#include <signal.h>

#ifndef sigev_notify_thread_id /* the kernel's name, which older glibc lacks */
#define sigev_notify_thread_id _sigev_un._tid
#endif

enum signal_purpose {
    SIGNAL_WAKE,   /* for the embedded gatherer's own thread */
    SIGNAL_CPU,    /* with the thread's slot */
    SIGNAL_STACK,  /* with its id: queue a PROFILE_THREADS record */
    SIGNAL_FREEZE, /* with its id */
};

enum urgency {
    /* Once it is found running, which interrupts no system call. */
    WHEN_RUNNING,
    /* Now. A sleeping thread wakes, and its system call may fail with EINTR. */
    AT_ONCE,
};

enum { SIGNAL_THREAD_BITS = 22 };

/* With 32 bits, a value that has it is neither a small number nor a likely pointer: it would point
 * into the kernel, or into the gap below the main stack. */
#define SIGNAL_MARK BY_WORD_SIZE(UINT64_C(0x7070726f66), UINT64_C(0xfb))

static inline union sigval signal_value(enum signal_purpose purpose, uint32_t thread)
{
    return (union sigval){
        .sival_ptr =
            pointer_to(SIGNAL_MARK << 24 | (uint64_t)purpose << SIGNAL_THREAD_BITS | thread)};
}

static inline enum signal_purpose signal_purpose_of(const siginfo_t *info)
{
    return ((uintptr_t)info->si_value.sival_ptr & 0xffffff) >> SIGNAL_THREAD_BITS;
}

static inline bool signal_is_ours(const siginfo_t *info)
{
    return (info->si_code == SI_TIMER || info->si_code == SI_QUEUE) &&
           (uintptr_t)info->si_value.sival_ptr >> 24 == SIGNAL_MARK;
}
