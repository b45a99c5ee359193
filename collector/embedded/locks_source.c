/* The collector's side of the mutex and block profiles. Waits arrive already weighed, so all that
 * is left is to count them, and to own up to those that found no room. */
#include "collector/embedded/reports.h"
#include "collector/sample/source.h"

static struct shared_weight lost[PROFILE_KIND_COUNT];

void locks_report(const struct reporter *reporter, enum profile_kind kind, struct weight weight)
{
    const struct report report = {kind, {weight.count, weight.amount}, 0};
    if (!reporter || !reports_capture(reporter, &report))
        shared_weight_add(&lost[kind], weight);
}

static bool is_off(void)
{
    return !lock_wrappers;
}

static void take(struct collection *collection, const struct sample *sample,
                 const struct record *record)
{
    (void)record;
    collection->counters.values[COUNTER_LOCK_SAMPLES]++;
    collection->sink.add(sample);
}

static void add_lost(struct collection *collection)
{
    for (enum profile_kind kind = PROFILE_MUTEX; kind <= PROFILE_BLOCK; kind++)
        reports_add_marker(collection, kind, MARKER_LOST, shared_weight_take(&lost[kind]));
}

static int64_t tick(struct collection *collection, const struct demand *demand, bool routine)
{
    (void)demand;
    if (routine)
        add_lost(collection);
    return NO_DEADLINE;
}

static void flush(struct collection *collection, const struct flush *request)
{
    (void)request;
    add_lost(collection);
}

static void reset(bool forked)
{
    (void)forked;
    for (enum profile_kind kind = PROFILE_MUTEX; kind <= PROFILE_BLOCK; kind++)
        shared_weight_take(&lost[kind]);
}

const struct source locks_source = {.kinds = 1U << PROFILE_MUTEX | 1U << PROFILE_BLOCK,
                                    .is_off = is_off,
                                    .take = take,
                                    .tick = tick,
                                    .flush = flush,
                                    .reset = reset};
