#include "collector/gather/gatherer.h"

#include "collector/gather/dump.h"
#include "collector/gather/heap.h"
#include "collector/gather/target.h"
#include "collector/gather/workspace.h"

#include <errno.h>
#include <string.h>

int gatherer_open(struct gatherer *gatherer)
{
    if (gatherer->workspace)
        return 0;
    TAILQ_INIT(&gatherer->targets);
    TAILQ_INIT(&gatherer->ended);
    gatherer->workspace = pages_allocate(sizeof *gatherer->workspace);
    return gatherer->workspace ? 0 : -ENOMEM;
}

void gatherer_rest(struct gatherer *gatherer)
{
    stack_pool_free(&gatherer->stacks);
    buffer_free(&gatherer->text);
    if (gatherer->workspace)
        pages_discard(gatherer->workspace->record, sizeof gatherer->workspace->record);
}

void gatherer_set_demand(struct gatherer *gatherer, const struct demand *demand)
{
    if (memcmp(demand, &gatherer->demand, sizeof *demand) == 0)
        return;
    gatherer->demand = *demand;
    FOR_EACH_TARGET (target, &gatherer->targets)
        target->due_ns = 0;
}

static void update_gauges(struct gatherer *gatherer)
{
    uint64_t *const values = gatherer->counters.values;
    values[GAUGE_PROCESSES] = values[GAUGE_THREADS] = values[GAUGE_THREADS_UNSAMPLED] = 0;
    gatherer->resident_bytes = 0;
    values[GAUGE_HZ] = (uint64_t)gatherer->demand.hz[PROFILE_CPU];
    FOR_EACH_TARGET (target, &gatherer->targets) {
        values[GAUGE_PROCESSES]++;
        gatherer->resident_bytes += target->resident_bytes;
        values[GAUGE_THREADS] += target->threads.count;
        values[GAUGE_THREADS_UNSAMPLED] += target->unsampled_threads;
    }
}

int64_t gatherer_tick(struct gatherer *gatherer)
{
    int64_t next_ns = NO_DEADLINE;
    const int64_t now_ns = monotonic_ns();
    FOR_EACH_TARGET (target, &gatherer->targets) {
        if (target->due_ns <= now_ns)
            target_visit(target);
        next_ns = MINIMUM(next_ns, target->due_ns);
    }
    heap_watch_peak(gatherer);
    heap_sweep_sites(gatherer);
    update_gauges(gatherer);
    return next_ns;
}

void gatherer_flush(struct gatherer *gatherer, const struct flush *flush)
{
    gatherer->turn_began_ns = monotonic_ns();
    gatherer->overtime_paid_ns = 0;
    gatherer->is_flushing = true;
    FOR_EACH_TARGET (target, &gatherer->targets)
        target_flush(target, flush);
    gatherer->now_ns = flush->time_ns;
    if (flush_wants(flush, PROFILE_THREADS))
        dump_threads(gatherer, flush);
    heap_watch_peak(gatherer);
    update_gauges(gatherer);
    gatherer->is_flushing = false;
    gatherer->now_ns = monotonic_ns();
}
