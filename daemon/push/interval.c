#include "daemon/push/interval.h"

#include "collector/base/clock.h"
#include "proto/chunk_names.h"

#include <errno.h>

/* Each interval takes a pass over all the entries, which may come from anyone's service. */
enum { INTERVALS_MAX = 360, ENTRY_VISITS_MAX = 16 << 20, COMMENTS_MAX = 32 };

size_t interval_count(const struct chunk *news, int64_t length_ns)
{
    const struct chunk_state *const state = chunk_state(news);
    const int64_t count = (state->until_ms - state->since_ms) / (length_ns / MILLISECOND_NS);
    const size_t affordable = ENTRY_VISITS_MAX / (chunk_count(news, CHUNK_ENTRIES) + 1);
    return MAXIMUM(MINIMUM((size_t)MINIMUM(count, INTERVALS_MAX), affordable), 1);
}

struct interval interval_at(const struct chunk *news, size_t index, size_t count)
{
    const struct chunk_state *const state = chunk_state(news);
    const int64_t first = state->since_ms / 1000, seconds = state->until_ms / 1000 - first;
    const int64_t from = first + seconds * (int64_t)index / (int64_t)count;
    const int64_t to = first + seconds * (int64_t)(index + 1) / (int64_t)count;
    const bool is_first = index == 0, is_last = index + 1 == count;
    return (struct interval){is_first ? state->since_ms : from * 1000,
                             is_last ? state->until_ms : to * 1000, is_first ? 0 : from,
                             is_last ? CHUNK_SECOND_LIMIT : to};
}

/* Without its key, the size of a heap block, of which a receiver would make a series. */
static uint64_t copy_site(struct chunk_copier *copier, const struct chunk_site *site)
{
    struct chunk_site copy = {.series = site->series, .pid = site->pid, .span = site->span};
    copy.node = chunk_copy(copier, CHUNK_NODES, site->node);
    copy.thread = chunk_copy(copier, CHUNK_TEXTS, site->thread);
    copy.labels = chunk_copy(copier, CHUNK_TEXTS, site->labels);
    return chunk_intern(copier->to, CHUNK_SITES, &copy);
}

static void sum_entries(struct chunk_copier *copier, const struct interval *interval,
                        enum profile_kind kind)
{
    struct chunk *const sum = copier->to;
    size_t comments = 0;
    FOR_EACH_CHUNK_ENTRY (entry, copier->from) {
        const struct chunk_site *const site = chunk_site_of(copier->from, entry);
        const bool is_live = kind == PROFILE_HEAP && site->series == SERIES_LIVE;
        const bool is_comment =
            site->series == SERIES_COMMENT && site->key == kind && comments < COMMENTS_MAX;
        struct chunk_entry part;
        if (!(is_live || is_comment || site->series == series_of(kind)) ||
            !chunk_entry_cut(entry, is_live ? 0 : interval->from_second, interval->to_second,
                             &part))
            continue;
        const size_t sites = chunk_count(sum, CHUNK_SITES);
        if (is_comment)
            chunk_sum_comment(sum, kind, chunk_text(copier->from, site->labels), 0, 1);
        else
            chunk_sum(sum, &(struct chunk_entry){
                               copy_site(copier, site), 0, 1, {part.values[0], part.values[1]}});
        comments += is_comment && chunk_count(sum, CHUNK_SITES) > sites;
    }
}

static bool has_samples(const struct chunk *sum)
{
    FOR_EACH_CHUNK_ENTRY (entry, sum)
        if (entry->values[0] != 0 || entry->values[1] != 0)
            return true;
    return false;
}

int interval_snapshot(const struct chunk *news, const struct interval *interval,
                      enum profile_kind kind, struct snapshot *snapshot)
{
    CLEANUP(chunk_free) struct chunk sum = {0};
    CLEANUP(chunk_copier_free) struct chunk_copier copier = {&sum, .from = news};
    sum_entries(&copier, interval, kind);
    if (sum.error == 0 && !has_samples(&sum))
        return -ENODATA;
    struct chunk_state state = chunk_copy_state(&copier);
    state.since_ms = interval->since_ms;
    state.until_ms = MAXIMUM(interval->until_ms, interval->since_ms + 1);
    chunk_append(&sum, CHUNK_STATES, &state);
    return stored_snapshot(&sum, kind, snapshot);
}
