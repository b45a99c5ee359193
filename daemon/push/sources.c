#include "daemon/push/sources.h"

#include "collector/base/lock.h"
#include "daemon/disk/open_chunk.h"
#include "daemon/push/body.h"
#include "daemon/push/interval.h"

#include <errno.h>
#include <stdio.h>

enum { HELD_MIB_MAX = 512, EARLINESS_MS = 500 };

/* News may come this much later than it is due. */
#define PATIENCE_NS (4 * SECOND_NS)

struct source {
    uint64_t number;
    char service[PUSHED_NAME_MAX];
    struct open_chunk open; /* the news that has not been pushed, and all that is live */
    size_t held_bytes;
    bool knows_live;
    int64_t due_ns; /* or NO_DEADLINE while it has no news */
    LIST_ENTRY(source) link;
};

static void drop_for_all(const struct sources *sources, const char *cause)
{
    for (size_t i = 0; i < sources->receiver_count; i++)
        receiver_drop(&sources->receivers[i], cause);
}

static void push_profile(const struct sources *sources, const struct source *source,
                         const struct interval *interval, enum profile_kind kind,
                         struct receiver *receiver)
{
    CLEANUP(snapshot_free) struct snapshot snapshot = {0};
    CLEANUP(output_free) struct output body = {0};
    int error = interval_snapshot(&source->open.chunk, interval, kind, &snapshot);
    if (error == -ENODATA)
        return;
    if (kind == PROFILE_HEAP && !source->knows_live) {
        receiver_drop(receiver, "what is live in the heap is unknown, since some news was lost");
        return;
    }
    if (error == 0 && source->service[0])
        error = pairs_set(sources->resource, SERVICE_NAME_ATTRIBUTE, source->service);
    if (error == 0)
        error = body_write(&receiver->endpoint, sources->resource, &snapshot, &body);
    if (error == 0)
        receiver_add(receiver, hash_word(source->number) + kind, &body.bytes);
    else
        receiver_drop(receiver, "it was too large for memory");
}

static void count_held(struct sources *sources, struct source *source)
{
    const size_t held = chunk_memory_bytes(&source->open.chunk);
    sources->held_bytes += held - source->held_bytes;
    source->held_bytes = held;
}

static void flush(struct sources *sources, struct source *source)
{
    const struct chunk *const news = &source->open.chunk;
    source->due_ns = NO_DEADLINE;
    if (open_chunk_is_empty(&source->open))
        return;
    const size_t count = interval_count(news, sources->interval_ns);
    for (size_t i = 0; i < count; i++) {
        const struct interval interval = interval_at(news, i, count);
        for (enum profile_kind kind = 0; kind < PROFILE_KIND_COUNT; kind++)
            for (size_t j = 0; j < sources->receiver_count && kind != PROFILE_THREADS; j++)
                push_profile(sources, source, &interval, kind, &sources->receivers[j]);
    }
    open_chunk_restart(&source->open,
                       &(struct chunk_state){.since_ms = chunk_state(news)->until_ms});
    count_held(sources, source);
}

static void lose_news(struct sources *sources, struct source *source)
{
    drop_for_all(sources, "an interval was too large for memory");
    chunk_free(&source->open.chunk);
    source->knows_live = false;
    count_held(sources, source);
}

/* The largest pays, so that no service can push out the others. */
static void keep_within_memory(struct sources *sources)
{
    while (sources->held_bytes > HELD_MIB_MAX * MIB) {
        struct source *largest = LIST_FIRST(&sources->all);
        for (struct source *each = largest; each; each = LIST_NEXT(each, link))
            largest = each->held_bytes > largest->held_bytes ? each : largest;
        lose_news(sources, largest);
    }
}

static void add_news(struct sources *sources, struct source *source, const struct chunk *news)
{
    const struct chunk_state *const state = chunk_state(news);
    if (!open_chunk_is_continued_by(&source->open, state))
        flush(sources, source);
    if (state->restates_live)
        open_chunk_restart(&source->open, state);
    source->knows_live |= state->restates_live != 0;
    open_chunk_add(&source->open, news);
    const struct chunk_state *const all = chunk_state(&source->open.chunk);
    if (source->open.chunk.error)
        lose_news(sources, source);
    else if (all->until_ms - all->since_ms + EARLINESS_MS >=
                 sources->interval_ns / MILLISECOND_NS ||
             open_chunk_is_full(&source->open, INT64_MAX))
        flush(sources, source);
    else if (source->due_ns == NO_DEADLINE)
        source->due_ns = monotonic_ns() + sources->interval_ns + PATIENCE_NS;
    count_held(sources, source);
    keep_within_memory(sources);
}

static void end_source(struct sources *sources, struct source *source)
{
    flush(sources, source);
    sources->held_bytes -= source->held_bytes;
    chunk_free(&source->open.chunk);
    LIST_REMOVE(source, link);
    free(source);
}

/* Null if there is no memory. */
static struct source *find_or_add(struct sources *sources, const struct push_order *order)
{
    for (struct source *each = LIST_FIRST(&sources->all); each; each = LIST_NEXT(each, link))
        if (each->number == order->source)
            return each;
    struct source *const source = calloc(1, sizeof *source);
    if (!source)
        return NULL;
    source->number = order->source;
    source->due_ns = NO_DEADLINE;
    (void)snprintf(source->service, sizeof source->service, "%.*s", PUSHED_NAME_MAX - 1,
                   order->service);
    LIST_INSERT_HEAD(&sources->all, source, link);
    return source;
}

void sources_obey(struct sources *sources, const struct push_order *order, const void *bytes)
{
    CLEANUP(chunk_free) struct chunk news = {0};
    struct source *const source = find_or_add(sources, order);
    if (!source) {
        drop_for_all(sources, "there is too little memory");
    } else if (order->kind == PUSH_END) {
        end_source(sources, source);
    } else if (order->kind == PUSH_NEWS && chunk_decode(bytes, order->size, &news) == 0) {
        add_news(sources, source, &news);
    } else {
        flush(sources, source);
        lose_news(sources, source);
    }
}

int64_t sources_advance(struct sources *sources)
{
    int64_t due_ns = NO_DEADLINE;
    for (struct source *each = LIST_FIRST(&sources->all); each; each = LIST_NEXT(each, link)) {
        if (each->due_ns <= monotonic_ns())
            flush(sources, each);
        due_ns = MINIMUM(due_ns, each->due_ns);
    }
    return due_ns;
}

void sources_end(struct sources *sources)
{
    for (struct source *next, *each = LIST_FIRST(&sources->all); each; each = next) {
        next = LIST_NEXT(each, link);
        end_source(sources, each);
    }
}
