#include "collector/store/recorder.h"

#include "collector/base/clock.h"

#include <string.h>

/* A parent often ends just after its child, and the last moment should still show the child. */
enum { DEPARTURE_DELAY_SECONDS = 1 };

/* A wait counts once, in its last second, but its time is spread over all of them. */
static void add_wait(struct history *history, struct history_entry entry,
                     const struct sample *sample)
{
    const int64_t length_ns = sample->values[WAIT_LENGTH];
    if (history_second(history, sample->time_ns - length_ns) < entry.second) {
        history_spread(history, (struct history_entry){entry.node, .series = entry.series}, 1,
                       sample->values[1], length_ns, sample->time_ns, NULL);
        entry.values[1] = 0;
    }
    history_add(history, entry);
}

void recorder_add(struct recorder *recorder, const struct sample *sample, uint32_t node,
                  uint32_t owner)
{
    struct history *const history = &recorder->store->history;
    const bool has_pair = tally_value_count(sample->kind) > 1;
    struct history_entry entry = {node,
                                  history_second(history, sample->time_ns),
                                  {sample->values[0], has_pair ? sample->values[1] : 0},
                                  .series = series_of(sample->kind)};
    bool has_run = entry.values[0] != 0 || entry.values[1] != 0;
    if (history->length_ns == 0 || sample->kind == PROFILE_THREADS ||
        (sample->kind == PROFILE_CPU && sample->stream == CPU_STREAM_FAST) ||
        (sample->kind == PROFILE_WALL && sample->stream == WALL_STREAM_REQUESTS))
        return;
    /* A count of live blocks may tell of allocations, but not of when they were made. */
    if (sample->kind == PROFILE_HEAP && sample->round != 0 && !round_is_live_change(sample->round))
        return;
    if (sample->kind == PROFILE_HEAP && round_is_live_change(sample->round)) {
        entry.series = SERIES_LIVE;
        memcpy(entry.values, &sample->values[2], sizeof entry.values);
        if (sample->round == ADOPTION_ROUND)
            live_totals_hasten_departures(&recorder->store->live, history, entry.second);
        live_totals_change(&recorder->store->live, history, owner, entry);
        has_run = true;
    } else if (sample->kind == PROFILE_WALL) {
        history_spread(history, entry, 0, sample->values[0], sample_span_ns(sample),
                       sample->time_ns, &sample->span);
        has_run = store_node_is_running(recorder->store, node);
    } else if (sample->kind == PROFILE_MUTEX || sample->kind == PROFILE_BLOCK) {
        add_wait(history, entry, sample);
    } else {
        history_add_in(history, entry, sample->kind == PROFILE_CPU ? &sample->span : NULL);
    }
    if (has_run)
        recorder->active_ns = MAXIMUM(recorder->active_ns, sample->time_ns);
}

/* Its blocks leave in the next second, so that its last count can be seen. */
void recorder_end_process(struct recorder *recorder, uint32_t owner)
{
    struct store *const store = recorder->store;
    recorder->active_ns = monotonic_ns();
    live_totals_depart(&store->live, &store->history, owner,
                       history_second(&store->history, recorder->active_ns) + 1);
}

/* Each second gets one entry, once it is over. */
static void record_resident(struct recorder *recorder, uint32_t end)
{
    struct history *const history = &recorder->store->history;
    struct history_entry entry = {.second = recorder->resident_second,
                                  .values = {recorder->resident_bytes_max},
                                  .series = SERIES_RESIDENT};
    if (end <= entry.second)
        return;
    history_add(history, entry);
    if (++entry.second < end) {
        entry.more_seconds = end - entry.second - 1;
        entry.values[0] = recorder->resident_bytes;
        history_add(history, entry);
    }
    recorder->resident_second = end;
    recorder->resident_bytes_max = 0;
}

void recorder_tick(struct recorder *recorder, int64_t resident_bytes, bool any_process)
{
    struct store *const store = recorder->store;
    const uint32_t second = history_second(&store->history, monotonic_ns());
    record_resident(recorder, second);
    if (!any_process) {
        recorder->resident_bytes_max =
            MAXIMUM(recorder->resident_bytes_max, recorder->resident_bytes);
        record_resident(recorder, second + 1);
        recorder->resident_bytes = recorder->resident_bytes_max = 0;
        return;
    }
    recorder->resident_bytes = resident_bytes;
    recorder->resident_bytes_max = MAXIMUM(recorder->resident_bytes_max, resident_bytes);
    if (second > DEPARTURE_DELAY_SECONDS)
        live_totals_record_departures(&store->live, &store->history,
                                      second - DEPARTURE_DELAY_SECONDS);
}

struct history_entry recorder_make_comment(struct store *store, pid_t pid, enum profile_kind kind,
                                           const char *text)
{
    const frame_t frame = frame_marker(MARKER_UNSAMPLED);
    const struct sample sample = {
        .pid = pid, .labels = text, .key = kind, .frames = &frame, .frame_count = 1};
    return (struct history_entry){store_intern(store, &sample), .values = {1},
                                  .series = SERIES_COMMENT};
}

void recorder_add_past_comment(struct recorder *recorder, pid_t pid, enum profile_kind kind,
                               const char *text, int64_t since_ns)
{
    struct history *const history = &recorder->store->history;
    const int64_t now_ns = monotonic_ns();
    if (history->length_ns == 0)
        return;
    struct history_entry entry = recorder_make_comment(recorder->store, pid, kind, text);
    entry.second = history_second(history, MINIMUM(since_ns, now_ns));
    entry.more_seconds = history_second(history, now_ns) - entry.second;
    if (entry.node != CALL_TREE_ROOT)
        history_add(history, entry);
}

void recorder_add_comment(struct recorder *recorder, pid_t pid, enum profile_kind kind,
                          const char *text)
{
    struct history *const history = &recorder->store->history;
    const uint64_t hash = hash_bytes(text, strlen(text)) + kind + ((uint64_t)pid << 32) +
                          hash_word(history_second(history, recorder->comments_since_ns));
    if (kind == PROFILE_THREADS || recorder->comment_count == RECORDED_COMMENTS_MAX)
        return;
    for (uint32_t i = 0; i < recorder->comment_count; i++)
        if (recorder->comments[i] == hash)
            return;
    recorder->comments[recorder->comment_count++] = hash;
    if (recorder->comment_count < RECORDED_COMMENTS_MAX) {
        recorder_add_past_comment(recorder, pid, kind, text, recorder->comments_since_ns);
        return;
    }
    for (enum profile_kind each = 0; each < PROFILE_KIND_COUNT; each++)
        if (each != PROFILE_THREADS)
            recorder_add_past_comment(recorder, 0, each,
                                      "there were more comments than could be kept",
                                      recorder->comments_since_ns);
}

void recorder_begin_comments(struct recorder *recorder, int64_t since_ns)
{
    recorder->comments_since_ns = since_ns;
    recorder->comment_count = 0;
}

void recorder_add_recent_comment(struct recorder *recorder, pid_t pid, enum profile_kind kind,
                                 const char *text, int64_t length_ns)
{
    const int64_t now_ns = monotonic_ns();
    if (recorder->store->history.length_ns == 0)
        return;
    if (now_ns >= recorder->period_end_ns) {
        recorder->period_end_ns = now_ns + length_ns;
        recorder->comment_count = 0;
    }
    recorder->comments_since_ns = now_ns - length_ns;
    recorder_add_comment(recorder, pid, kind, text);
}

const char *recorder_caveat(enum profile_kind kind)
{
    if (kind == PROFILE_WALL)
        return "the history looks at threads about once a second, so shorter waits are shared out "
               "only roughly, and threads that lived for less may be missing";
    if (kind == PROFILE_BLOCK || kind == PROFILE_MUTEX)
        return "a wait is counted only once it has ended; wall shows those that have not";
    return NULL;
}
