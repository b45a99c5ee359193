/* A server that forks for each request never runs its children's code, and they end before they
 * have learned much. So it is taught their unwind rules, which the next ones inherit. For a process
 * that forks now and then, that would only cost memory. */
#pragma once

#include "collector/base/clock.h"

enum { FORKS_IN_A_ROW_MIN = 16, FORK_GAP_NS_MAX = SECOND_NS };

struct fork_pace {
    int64_t last_ns;
    uint32_t in_a_row;
};

static inline void fork_pace_add(struct fork_pace *pace, int64_t now_ns)
{
    const uint32_t before = now_ns - pace->last_ns < FORK_GAP_NS_MAX ? pace->in_a_row : 0;
    *pace = (struct fork_pace){now_ns, MINIMUM(before + 1, (uint32_t)FORKS_IN_A_ROW_MIN)};
}

static inline bool fork_pace_is_fast(const struct fork_pace *pace, int64_t now_ns)
{
    return pace->in_a_row == FORKS_IN_A_ROW_MIN && now_ns - pace->last_ns < FORK_GAP_NS_MAX;
}
