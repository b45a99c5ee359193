/* The collector's routine for generated and interpreted code. It gives no samples of its own: it
 * finds runtimes, brings the collector back sooner while their code is short-lived, and comments
 * on what could not be named. */
#include "collector/base/clock.h"
#include "collector/runtime/cpython.h"
#include "collector/runtime/generated.h"
#include "collector/sample/compose.h"
#include "collector/sample/source.h"
#include "collector/sample/threads.h"

enum { HURRY_INTERVAL_NS = 10 * MILLISECOND_NS, HURRY_FOR_NS = SECOND_NS };

static struct {
    uint64_t undescribed;
    uint32_t generation;
    int64_t hurry_until_ns;
} runtimes;

static int64_t tick(struct collection *collection, const struct demand *demand, bool routine)
{
    (void)demand, (void)routine;
    struct address_space *const space = &collection->unwinder.space;
    generated_tick(space);
    cpython_look(space);

    /* A library that is being loaded is scanned just after this, and may be an interpreter. */
    const bool loading = space->scanned_ns != 0 && space->generation != registry.generation &&
                         runtimes.generation != registry.generation;
    runtimes.generation = registry.generation;
    const uint64_t undescribed = collection->counters.values[COUNTER_FRAMES_UNDESCRIBED];
    if (undescribed > runtimes.undescribed)
        runtimes.hurry_until_ns = collection->now_ns + HURRY_FOR_NS;
    runtimes.undescribed = undescribed;
    return loading || collection->now_ns < runtimes.hurry_until_ns || generated_status().churning
               ? collection->now_ns + HURRY_INTERVAL_NS
               : NO_DEADLINE;
}

static void comment(const struct collection *collection, enum profile_kind kind)
{
    const struct sink *const sink = &collection->sink;
    const struct generated_status status = generated_status();
    if (cpython_unsupported())
        sink_note(sink, kind,
                  "process %d runs %s, so only its C frames are shown: pprofd reads the frames of "
                  "CPython 3.11 to 3.14, with the GIL",
                  collection->pid, cpython_unsupported());
    if (status.refused_path)
        sink_note(sink, kind, "%s is ignored: it must be a plain file that the process's user owns",
                  status.refused_path);
    else if (status.met_lately && generated_names()->entries.size == 0)
        sink_note(sink, kind,
                  "generated code has no names: have its runtime write /tmp/perf-PID.map "
                  "(node --perf-basic-prof; jcmd PID Compiler.perfmap)");
    if (generated_names()->overflowed)
        sink_note(sink, kind,
                  "process %d has named too much generated code; the oldest names are lost",
                  collection->pid);
}

static void flush(struct collection *collection, const struct flush *request)
{
    struct address_space *const space = &collection->unwinder.space;
    cpython_look(space);
    generated_refresh(space);
    for (unsigned kind = 0; kind < PROFILE_KIND_COUNT; kind++)
        if (request->kinds & 1U << kind)
            comment(collection, kind);
}

static void reset(bool forked)
{
    if (forked)
        return;
    generated_stopped();
    compose_reset();
}

const struct source runtimes_source = {.tick = tick, .flush = flush, .reset = reset};
