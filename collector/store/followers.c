#include "collector/store/followers.h"

#include "collector/base/clock.h"
#include "collector/store/late_names.h"
#include "collector/store/requests.h"

#include <errno.h>
#include <sys/eventfd.h>

/* Long enough that the history has a whole second in which nothing ran. */
#define IDLE_AFTER_NS (5 * SECOND_NS)
#define JOURNAL_KEPT_BYTES (64 * KIB)

static struct journal *journal_of(struct requests *requests, const struct follower *follower)
{
    return &requests->store.history.journals[follower - requests->followers];
}

static bool is_idle(const struct requests *requests, int64_t now_ns)
{
    return now_ns - requests->recorder.active_ns >= IDLE_AFTER_NS;
}

bool followers_exist(const struct requests *requests)
{
    for (size_t i = 0; i < JOURNALS_MAX; i++)
        if (requests->followers[i].is_following)
            return true;
    return false;
}

int followers_add(struct requests *requests, int64_t since_unix_ns, int wake_fd,
                  struct follower **result)
{
    const struct history *const history = &requests->store.history;
    if (history->length_ns == 0)
        return -ERANGE;
    for (size_t i = 0; i < JOURNALS_MAX; i++) {
        if (requests->followers[i].is_following)
            continue;
        const int64_t since_ns =
            MINIMUM(MAXIMUM(since_unix_ns, 0), INT64_MAX / 2) - history_unix_offset_ns(history);
        requests->followers[i] = (struct follower){true, .wake_fd = wake_fd,
                                                   .since_ns = MINIMUM(since_ns, monotonic_ns())};
        /* Threads that stand still are reported late while nobody follows. */
        requests->recorder.active_ns = monotonic_ns();
        *result = &requests->followers[i];
        return 0;
    }
    return -EBUSY;
}

static void clear(struct requests *requests, struct journal *journal)
{
    journal_free(journal);
    requests->store.has_garbage = true;
}

void followers_remove(struct requests *requests, struct follower *follower)
{
    clear(requests, journal_of(requests, follower));
    *follower = (struct follower){0};
}

void followers_tick(struct requests *requests)
{
    const int64_t now_ns = monotonic_ns();
    const uint32_t second = history_second(&requests->store.history, now_ns);
    for (struct follower *each = requests->followers; each < requests->followers + JOURNALS_MAX;
         each++) {
        if (!each->is_following || each->wake_fd < 0 || each->woken_second == second ||
            (each->was_told_idle && is_idle(requests, now_ns)))
            continue;
        each->woken_second = second;
        eventfd_write(each->wake_fd, 1);
    }
}

static bool append(struct buffer *entries, struct history_entry entry)
{
    return buffer_append(entries, &entry, sizeof entry) == 0;
}

/* What was live before the changes that follow. */
static bool restate_live(const struct store *store, uint32_t first, struct buffer *entries)
{
    const uint32_t dated = MINIMUM(first, history_second(&store->history, monotonic_ns()));
    bool kept = true;
    struct history_entry entry;
    for (size_t cursor = 0; live_totals_next(&store->live, &cursor, &entry);) {
        entry.second = dated;
        kept &= append(entries, entry);
    }
    for (size_t i = 0; i < history_count(&store->history, SERIES_LIVE); i++) {
        entry = history_entry(&store->history, SERIES_LIVE, i);
        if (entry.second >= first)
            kept &= append(entries, (struct history_entry){entry.node,
                                                           dated,
                                                           {-entry.values[0], -entry.values[1]},
                                                           .series = SERIES_LIVE});
    }
    return kept;
}

static bool explain_short_series(struct store *store, uint32_t first, struct buffer *entries)
{
    const struct track *const tracks = store->history.tracks;
    bool kept = true;
    for (enum profile_kind kind = 0; kind < PROFILE_KIND_COUNT; kind++) {
        uint32_t held = kind == PROFILE_THREADS ? 0 : tracks[series_of(kind)].first_second;
        if (kind == PROFILE_HEAP)
            held = MAXIMUM(held, tracks[SERIES_LIVE].first_second);
        if (held <= first)
            continue;
        struct history_entry entry = recorder_make_comment(
            store, 0, kind,
            "some seconds are missing: they had left the history before being stored");
        entry.second = first;
        entry.more_seconds = held - first - 1;
        kept &= entry.node == CALL_TREE_ROOT || append(entries, entry);
    }
    return kept;
}

static bool explain_lost_spans(struct store *store, uint32_t first, uint32_t end,
                               struct buffer *entries)
{
    bool kept = true;
    for (enum profile_kind kind = PROFILE_CPU; kind <= PROFILE_WALL && first < end; kind++) {
        struct history_entry entry =
            recorder_make_comment(store, 0, kind, "some samples had no room for their spans");
        entry.second = first;
        entry.more_seconds = end - first - 1;
        kept &= entry.node == CALL_TREE_ROOT || append(entries, entry);
    }
    return kept;
}

/* From the first second that begins at or after `*since_ns`, so that nothing is told twice. */
static bool copy_history(struct store *store, int64_t *since_ns, struct journal *journal)
{
    struct buffer *const entries = &journal->entries;
    const struct history *const history = &store->history;
    uint32_t first = history->tracks[SERIES_CPU].first_second;
    if (*since_ns > history->opened_ns)
        first = MAXIMUM(first, history_second(history, *since_ns + SECOND_NS - 1));
    *since_ns = MAXIMUM(history->opened_ns, history_time_ns(history, first));
    const uint32_t spanned = MAXIMUM(history->tracks[SERIES_CPU].first_spanned_second,
                                     history->tracks[SERIES_WALL].first_spanned_second);
    bool kept = explain_short_series(store, first, entries) &&
                explain_lost_spans(store, first, spanned, entries);
    for (enum series series = 0; series < SERIES_COUNT; series++) {
        const uint32_t held = MAXIMUM(first, history->tracks[series].first_second);
        if (series == SERIES_LIVE)
            kept &= restate_live(store, held, entries);
        for (size_t i = 0; i < history_count(history, series); i++) {
            struct history_entry entry = history_entry(history, series, i);
            if (entry_clip(&entry, held, UINT32_MAX))
                kept &= journal_add(journal, &entry, history_span(history, series, i));
        }
    }
    return kept;
}

int followers_take_news(struct requests *requests, struct follower *follower, struct news *news)
{
    struct store *const store = &requests->store;
    struct journal *const journal = journal_of(requests, follower);
    const int64_t now_ns = monotonic_ns(), offset_ns = history_unix_offset_ns(&store->history);
    int64_t since_ns = follower->since_ns;
    news->restates_live = !journal->is_on;
    int error = journal->is_on || copy_history(store, &since_ns, journal) ? 0 : -ENOMEM;
    if (journal->lost_spans)
        explain_lost_spans(store, history_second(&store->history, since_ns),
                           history_second(&store->history, now_ns) + 1, &journal->entries);
    entries_coalesce(&journal->entries);
    if (error == 0)
        error = store_export_news(
            store, journal, requests->main_module,
            (store->history.origin_ns + offset_ns + SECOND_NS / 2) / SECOND_NS, news);
    if (error < 0) {
        clear(requests, journal);
        return error;
    }
    if (news->restates_live || journal->entries.capacity > JOURNAL_KEPT_BYTES)
        buffer_free(&journal->entries);
    journal->entries.size = journal->coalesced_size = 0;
    span_log_free(&journal->spans);
    journal->lost_spans = false;
    journal->is_on = true;
    late_names_apply(requests->gatherer, &news->snapshot);
    /* What that has to say goes with the next news. */
    for (enum profile_kind kind = 0; news->snapshot.comments.size > 0 && kind < PROFILE_KIND_COUNT;
         kind++)
        recorder_add_comment(&requests->recorder, 0, kind, news->snapshot.comments.data);
    news->since_unix_ns = MINIMUM(since_ns, now_ns) + offset_ns;
    news->until_unix_ns = now_ns + offset_ns;
    news->clock_offset_ns = offset_ns;
    news->is_idle = follower->was_told_idle = is_idle(requests, now_ns);
    follower->since_ns = now_ns;
    return 0;
}
