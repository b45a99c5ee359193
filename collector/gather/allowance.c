#include "collector/gather/allowance.h"

#include "collector/base/clock.h"

enum { POOL_KEPT_NS = SECOND_NS, LEAD_PERIODS_MIN = 2, LEAD_PERIODS_MAX = 16 };

void allowance_pool_fill(struct allowance_pool *pool, int cpu_count, int64_t now_ns)
{
    const int64_t passed_ns = pool->filled_ns ? now_ns - pool->filled_ns : POOL_KEPT_NS;
    for (size_t i = 0; i < ALLOWANCE_STREAMS; i++)
        pool->left_ns[i] =
            MINIMUM(pool->left_ns[i], (int64_t)POOL_KEPT_NS * cpu_count) + passed_ns * cpu_count;
    pool->filled_ns = now_ns;
}

static int64_t lead_ns_max(const struct cpu_claim *claim)
{
    return claim->period_ns * MINIMUM(LEAD_PERIODS_MIN + (int64_t)claim->threads, LEAD_PERIODS_MAX);
}

int64_t allowance_grant(struct allowance *allowance, struct allowance_pool *pool,
                        const struct cpu_claim *claim)
{
    const size_t stream = claim->stream == CPU_STREAM_FAST ? ALLOWANCE_FAST : ALLOWANCE_SLOW;
    int64_t *const granted_ns = &allowance->granted_ns[stream];
    int64_t clock_ns = allowance->kernel_ns;
    if (*granted_ns + claim->claimed_ns > clock_ns)
        clock_ns = claim->read_clock(claim->process);
    allowance->kernel_ns = MAXIMUM(allowance->kernel_ns, clock_ns);

    const int64_t room_ns = allowance->kernel_ns - *granted_ns;
    const int64_t covered_ns = MINIMUM(claim->claimed_ns, MAXIMUM(room_ns, 0));
    int64_t ahead_ns = MINIMUM(claim->claimed_ns - covered_ns, pool->left_ns[stream]);
    const int64_t margin_ns = lead_ns_max(claim) + (clock_ns < 0 ? claim->unread_ns_max : 0);
    if (clock_ns >= 0 || claim->unread_ns_max > 0)
        ahead_ns = MINIMUM(ahead_ns, MAXIMUM(margin_ns + MINIMUM(room_ns, 0), 0));
    pool->left_ns[stream] -= ahead_ns;
    *granted_ns += covered_ns + ahead_ns;
    return covered_ns + ahead_ns;
}
