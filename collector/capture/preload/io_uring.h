/* Waits in io_uring_enter. Other system calls leave an expired CPU timer until they return, but
 * this one runs it, finds our signal pending, and stops waiting: it fails with EINTR, or if it has
 * submitted something, returns that number early. */
#pragma once

#include "collector/base/common.h"

#include <signal.h>

/* Of the kernel's flags, which older headers lack. */
enum {
    RING_GETEVENTS = 1 << 0,
    RING_EXT_ARG = 1 << 3,
    RING_REGISTERED = 1 << 4,
    RING_EXT_ARG_REGISTERED = 1 << 6,
};

/* The kernel's struct io_uring_getevents_arg. */
struct ring_wait_options {
    uint64_t mask; /* its address */
    uint32_t mask_bytes;
    uint32_t min_wait_microseconds;
    uint64_t timeout;
};

/* The system call, for the `syscall` wrapper. A failure is a negative errno. */
long io_uring_call(const long arguments[6]);

/* The rest is for each architecture. */

/* Whether the handler can take up an interrupted wait again, whoever made the call. */
extern const bool io_uring_can_resume;
/* Whether a signal may have cut a wait short. It only compares registers. */
bool io_uring_looks_interrupted(const ucontext_t *context);
/* If that is so, and `number` alone did it, arranges for the wait to go on after the handler. */
void io_uring_resume(ucontext_t *context, int number);
