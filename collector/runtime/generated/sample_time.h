/* Samples are stamped with the coarse clock. On a virtual machine it can lag behind the fine one by
 * many ticks, so changes to code are dated by it too: of two times that differ, the order is sure.
 */
#pragma once

#include "collector/base/clock.h"

static inline int64_t sample_time_ns(void)
{
    return clock_ns(CLOCK_MONOTONIC_COARSE);
}
