/* What the gatherer needs done from inside a process. An embedded gatherer does it on the spot.
 * Any other posts it in the channel, and the next thread to take a sample does it. */
#pragma once

#include "collector/base/common.h"

enum errand_kind {
    ERRAND_ADOPT = 1,      /* give a slot to a thread that no wrapper saw start */
    ERRAND_START_TIMER,    /* count its periods afresh, at the wanted rate */
    ERRAND_STOP_TIMER,     /* return its timer to the budget */
    ERRAND_CLEAR_UP,       /* free its slot, if the thread has gone */
    ERRAND_GUARD_OVERFLOW, /* keep a signal that could not be queued from killing the host */
    ERRAND_GROW_HEAP,      /* make room in the live table */
};

union errand {
    struct {
        uint8_t kind;
        uint8_t may_signal; /* the thread may be given a timer */
        uint16_t slot;
        pid_t tid; /* for ERRAND_ADOPT, in place of a slot */
    };
    uint64_t word;
};
