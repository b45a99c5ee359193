#include "collector/capture/preload/futex_waits.h"

#include "collector/capture/preload/reports.h"

#include <errno.h>
#include <linux/futex.h>

enum { OPERATION_LOCK_PI2 = 13 }; /* which older headers lack */

static int operation(const long arguments[6])
{
    return (int)arguments[1] & FUTEX_CMD_MASK;
}

static bool takes_priority_lock(long number, const long arguments[6])
{
    return is_plain_futex(number) &&
           (operation(arguments) == FUTEX_LOCK_PI || operation(arguments) == OPERATION_LOCK_PI2);
}

int64_t futex_wait_begin(long number, const long arguments[6])
{
    const bool may_wait = !is_plain_futex(number) || operation(arguments) == FUTEX_WAIT ||
                          operation(arguments) == FUTEX_WAIT_BITSET ||
                          operation(arguments) == FUTEX_WAIT_REQUEUE_PI ||
                          takes_priority_lock(number, arguments);
    return may_wait && !pprofd_private_in_wrapped_wait ? pprofd_private_wait_clock() : 0;
}

bool futex_had_to_wait(long number, const long arguments[6], long result)
{
    if (result < 0)
        return errno == ETIMEDOUT || errno == EINTR;
    /* The caller now holds the lock, so its word can be read. The kernel sets this bit whenever it
     * hands a lock to a waiter, and not when it finds the lock free. */
    return !takes_priority_lock(number, arguments) ||
           __atomic_load_n((const uint32_t *)arguments[0], __ATOMIC_RELAXED) & FUTEX_WAITERS;
}
