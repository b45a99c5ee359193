#include "collector/gather/remote/allowance.h"

#include "collector/gather/remote/remotes.h"

enum { POOL_KEPT_NS = SECOND_NS, LEAD_PERIODS_MIN = 2, LEAD_PERIODS_MAX = 16 };

void allowance_pool_fill(struct allowance_pool *pool, int cpu_count, int64_t now_ns)
{
    const int64_t passed_ns = pool->filled_ns ? now_ns - pool->filled_ns : POOL_KEPT_NS;
    pool->left_ns =
        MINIMUM(pool->left_ns, (int64_t)POOL_KEPT_NS * cpu_count) + passed_ns * cpu_count;
    pool->filled_ns = now_ns;
}

static int64_t lead_ns_max(const struct target *target)
{
    const int64_t period_ns =
        MAXIMUM(target->timers.period_ns, SECOND_NS / target->gatherer->settings->hz);
    return period_ns * MINIMUM(LEAD_PERIODS_MIN + target->threads.count, LEAD_PERIODS_MAX);
}

int64_t allowance_grant(struct target *target, enum cpu_stream stream, int64_t claimed_ns)
{
    struct remote *const remote = remote_of(target);
    struct allowance *const allowance = &remote->allowance;
    struct allowance_pool *const pool = &remote->remotes->pool;
    int64_t *const granted_ns = &allowance->granted_ns[stream == CPU_STREAM_FAST];
    /* Its time from before anybody watched, and what perf events sampled, is spent too. */
    if (stream != CPU_STREAM_FAST && target->balance.open)
        *granted_ns = MAXIMUM(*granted_ns, cpu_balance_accounted_ns(&target->balance));
    int64_t clock_ns = allowance->kernel_ns;
    if (*granted_ns + claimed_ns > clock_ns)
        clock_ns = remote_cpu_ns(remote);
    allowance->kernel_ns = MAXIMUM(allowance->kernel_ns, clock_ns);

    const int64_t room_ns = allowance->kernel_ns - *granted_ns;
    const int64_t covered_ns = MINIMUM(claimed_ns, MAXIMUM(room_ns, 0));
    int64_t ahead_ns = MINIMUM(claimed_ns - covered_ns, pool->left_ns);
    if (clock_ns >= 0)
        ahead_ns = MINIMUM(ahead_ns, MAXIMUM(lead_ns_max(target) + MINIMUM(room_ns, 0), 0));
    /* A fast sample's time is in the slow stream too. */
    if (stream != CPU_STREAM_FAST || clock_ns < 0)
        pool->left_ns -= ahead_ns;
    *granted_ns += covered_ns + ahead_ns;
    return covered_ns + ahead_ns;
}
