#include "collector/gather/allowance.h"

#include "collector/base/clock.h"

enum {
    MARGIN_NS_MIN = SECOND_NS,
    MARGIN_PER_CPU_NS = 250 * MILLISECOND_NS,
    TRIM_INTERVAL_NS = SECOND_NS,
    RECOUNT_TIME_DIVISOR = 20,
    LEAD_PERIODS_MIN = 2,
    LEAD_PERIODS_MAX = 16,
};

#define EXPIRY_INTERVAL_NS (10 * SECOND_NS)

void allowance_pool_open(struct allowance_pool *pool, int cpu_count, void (*recount)(void *context),
                         void *context)
{
    const int64_t margin_ns = MAXIMUM((int64_t)MARGIN_PER_CPU_NS * cpu_count, MARGIN_NS_MIN);
    *pool = (struct allowance_pool){.recount = recount,
                                    .context = context,
                                    .margin_ns = margin_ns,
                                    .left_ns = {margin_ns, margin_ns}};
}

/* Nobody can save up the time that others left unclaimed. */
static void trim(struct allowance_pool *pool)
{
    const int64_t passed_ns = monotonic_ns() - pool->trimmed_ns;
    if (passed_ns < TRIM_INTERVAL_NS)
        return;
    pool->trimmed_ns += passed_ns;
    for (size_t i = 0; i < ALLOWANCE_STREAMS; i++) {
        const int64_t kept_ns = passed_ns / 2 < TRIM_INTERVAL_NS ? pool->recent_ns[i] : 0;
        pool->left_ns[i] = MINIMUM(pool->left_ns[i], pool->margin_ns + kept_ns);
        pool->recent_ns[i] = 0;
    }
}

static void credit(struct allowance_pool *pool, size_t stream, int64_t time_ns)
{
    trim(pool);
    pool->left_ns[stream] += time_ns;
    pool->recent_ns[stream] += time_ns;
}

static void cancel_out(int64_t *one_ns, int64_t *other_ns)
{
    const int64_t common_ns = MINIMUM(*one_ns, *other_ns);
    *one_ns -= common_ns;
    *other_ns -= common_ns;
}

static void refill(struct allowance_pool *pool)
{
    const int64_t now_ns = monotonic_ns();
    if (now_ns < pool->recount_ns)
        return;
    const int64_t began_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    pool->recount(pool->context);
    pool->recount_ns =
        now_ns + (clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns) * RECOUNT_TIME_DIVISOR;
    cancel_out(&pool->grown_ns, &pool->overdue_ns);
    cancel_out(&pool->grown_ns, &pool->expected_ns);
    for (size_t i = 0; i < ALLOWANCE_STREAMS; i++)
        credit(pool, i, pool->grown_ns);
    pool->grown_ns = 0;
    if (now_ns - pool->expired_ns < EXPIRY_INTERVAL_NS)
        return;
    pool->expired_ns = now_ns;
    pool->overdue_ns = pool->expected_ns;
    pool->expected_ns = 0;
}

void allowance_pool_maintain(struct allowance_pool *pool)
{
    if (pool->expected_ns > 0 || pool->overdue_ns > 0)
        refill(pool);
}

bool allowance_pool_is_low(struct allowance_pool *pool)
{
    if (pool->left_ns[ALLOWANCE_SLOW] < pool->margin_ns / 2)
        refill(pool);
    return pool->left_ns[ALLOWANCE_SLOW] < pool->margin_ns / 2;
}

static void repay(struct allowance *allowance, struct allowance_pool *pool)
{
    for (size_t i = 0; i < ALLOWANCE_STREAMS; i++) {
        const int64_t lead_ns = MAXIMUM(allowance->granted_ns[i] - allowance->kernel_ns, 0);
        if (allowance->borrowed_ns[i] <= lead_ns)
            continue;
        credit(pool, i, allowance->borrowed_ns[i] - lead_ns);
        allowance->borrowed_ns[i] = lead_ns;
    }
}

static int64_t borrow(struct allowance_pool *pool, size_t stream, int64_t wanted_ns)
{
    if (wanted_ns == 0)
        return 0;
    trim(pool);
    if (wanted_ns > pool->left_ns[stream])
        refill(pool);
    const int64_t lent_ns = MINIMUM(wanted_ns, pool->left_ns[stream]);
    pool->left_ns[stream] -= lent_ns;
    return lent_ns;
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
    repay(allowance, pool);

    const int64_t room_ns = allowance->kernel_ns - *granted_ns;
    const int64_t covered_ns = MINIMUM(claim->claimed_ns, MAXIMUM(room_ns, 0));
    int64_t ahead_ns = claim->claimed_ns - covered_ns;
    const int64_t margin_ns = lead_ns_max(claim) + (clock_ns < 0 ? claim->unread_ns_max : 0);
    if (clock_ns >= 0 || claim->unread_ns_max > 0)
        ahead_ns = MINIMUM(ahead_ns, MAXIMUM(margin_ns + MINIMUM(room_ns, 0), 0));
    ahead_ns = borrow(pool, stream, ahead_ns);
    allowance->borrowed_ns[stream] += ahead_ns;
    *granted_ns += covered_ns + ahead_ns;
    return covered_ns + ahead_ns;
}

void allowance_note_children(struct allowance *allowance, struct allowance_pool *pool,
                             int64_t children_ns)
{
    if (allowance->is_reaped || children_ns <= allowance->children_ns)
        return;
    pool->grown_ns += children_ns - allowance->children_ns;
    allowance->children_ns = children_ns;
}

void allowance_note_reaped(struct allowance *allowance, struct allowance_pool *pool)
{
    if (!allowance->is_reaped)
        pool->expected_ns += allowance->kernel_ns + allowance->children_ns;
    allowance->is_reaped = true;
}

void allowance_close(struct allowance *allowance, struct allowance_pool *pool)
{
    allowance_note_reaped(allowance, pool);
    repay(allowance, pool);
    for (size_t i = 0; i < ALLOWANCE_STREAMS; i++)
        credit(pool, i, MAXIMUM(allowance->kernel_ns - allowance->granted_ns[i], 0));
}
