/* The source of wall profiles and thread dumps. It also runs the errands that the host's threads
 * leave for the collector. */
#include "collector/embedded/agent.h"
#include "collector/embedded/backtrace.h"
#include "collector/embedded/exports.h"
#include "collector/embedded/server.h"
#include "collector/sample/ask.h"
#include "collector/sample/dump.h"
#include "collector/sample/freeze.h"
#include "collector/sample/labels.h"
#include "collector/sample/look.h"
#include "collector/sample/wall.h"

static void take(struct collection *collection, const struct sample *sample,
                 const struct record *record)
{
    dump_take(sample, record);
    wall_take(collection, sample, record);
}

static int64_t tick(struct collection *collection, const struct demand *demand, bool routine)
{
    (void)routine;
    collection->counters.values[COUNTER_LABEL_OVERFLOWS] += labels_take_overflows();
    backtrace_serve(collection);
    if (agent.role == ROLE_LEADER && exports_are_due())
        server_serve_exports();
    return wall_tick(collection, demand);
}

static void flush(struct collection *collection, const struct flush *request)
{
    if (request->kinds & 1U << PROFILE_WALL)
        wall_flush(collection);
    if (request->kinds & 1U << PROFILE_THREADS)
        dump_threads(collection, request);
    for (enum profile_kind kind = PROFILE_WALL; kind <= PROFILE_THREADS; kind++)
        if (collection->counters.values[GAUGE_THREADS] >= THREADS_MAX)
            sink_note(&collection->sink, kind, "only %d threads of process %d are shown",
                      THREADS_MAX, collection->pid);
}

static void reset(bool forked)
{
    wall_reset(forked);
    look_free();
    kept_free_pool();
    exports_reset(forked);
    if (!forked) {
        freeze_forbid();
    } else {
        freeze_after_fork();
        backtrace_after_fork();
        ask_after_fork();
        labels_take_overflows();
    }
}

const struct source wall_source = {
    .kinds = 1U << PROFILE_WALL | 1U << PROFILE_THREADS,
    .take = take,
    .tick = tick,
    .flush = flush,
    .reset = reset,
};
