/* The C library runs a SIGEV_THREAD timer's function on a thread of its own making, with every
 * signal blocked. A stand-in enrols it and unblocks ours first. Each function keeps its stand-in
 * for good, so nothing needs freeing when a timer is deleted. glibc makes a thread for each call;
 * musl uses one again, but ends its thread-local state in between. */
#include "collector/base/libc.h"
#include "collector/capture/preload/signals.h"
#include "collector/capture/preload/threads.h"

typedef void notification(union sigval value);

#define STAND_INS(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11)
#define STAND_IN_NAME(index) stand_in_##index,
#define STAND_IN_DECLARE(index) static notification stand_in_##index;
#define STAND_IN_DEFINE(index)                                                                     \
    static void stand_in_##index(union sigval value)                                               \
    {                                                                                              \
        threads_enrol_self(IS_GLIBC);                                                              \
        masks_adopt();                                                                             \
        functions[index](value);                                                                   \
    }

// clang-format off
STAND_INS(STAND_IN_DECLARE)
static notification *const stand_ins[] = {STAND_INS(STAND_IN_NAME)};
static notification *_Atomic functions[COUNT_OF(stand_ins)];
STAND_INS(STAND_IN_DEFINE)
// clang-format on

static notification *stand_in_for(notification *function)
{
    for (size_t i = 0; i < COUNT_OF(stand_ins); i++) {
        notification *known = NULL;
        if (atomic_compare_exchange_strong(&functions[i], &known, function) || known == function)
            return stand_ins[i];
    }
    return function;
}

EXPORT int timer_create(clockid_t clock, struct sigevent *event, timer_t *timer)
{
    if (!event || event->sigev_notify != SIGEV_THREAD || !profiled_freely())
        return REAL(timer_create)(clock, event, timer);
    struct sigevent changed = *event;
    changed.sigev_notify_function = stand_in_for(event->sigev_notify_function);
    return REAL(timer_create)(clock, &changed, timer);
}
