#include "collector/store/history.h"

#include "collector/base/clock.h"

#include <string.h>

enum {
    RECENT_SLOTS = 4096,
    TRACK_SPANS_MAX =
        (HISTORY_SPAN_BYTES_MAX - SPAN_LOG_INDEX_BYTES) / sizeof(struct spanned_entry),
    JOURNAL_SPANS_MAX = 2 * TRACK_SPANS_MAX, /* a first news has both tracks' */
    SHED_SPANS_DIVISOR = 4,
    /* Expired entries are removed once they are this part of the history, to move memory seldom. */
    STALE_DIVISOR = 16,
    COALESCED_BYTES_MIN = 16 << 10,
    /* The two clocks are read one after the other; a smaller shift between them is noise. */
    CLOCK_NOISE_NS = 20 * MILLISECOND_NS,
};

/* The start of a struct history_entry. */
struct cpu_entry {
    uint32_t node;
    uint32_t second;
    int64_t cpu_ns;
};

void history_open(struct history *history, int64_t length_ns, int64_t now_ns, int64_t now_unix_ns)
{
    *history = (struct history){
        .length_ns = length_ns, .origin_ns = now_ns - now_unix_ns % SECOND_NS, .opened_ns = now_ns};
}

uint32_t history_second(const struct history *history, int64_t time_ns)
{
    return time_ns <= history->origin_ns ? 0
                                         : (uint32_t)((time_ns - history->origin_ns) / SECOND_NS);
}

int64_t history_time_ns(const struct history *history, uint32_t second)
{
    return history->origin_ns + second * SECOND_NS;
}

int64_t history_start_ns(const struct history *history, enum series series)
{
    return MAXIMUM(history->opened_ns,
                   history_time_ns(history, history->tracks[series].first_second));
}

int64_t history_unix_offset_ns(const struct history *history)
{
    const int64_t offset_ns = clock_ns(CLOCK_REALTIME) - monotonic_ns();
    const int64_t whole_ns =
        (history->origin_ns + offset_ns + SECOND_NS / 2) / SECOND_NS * SECOND_NS;
    const int64_t aligned_ns = whole_ns - history->origin_ns;
    return llabs(aligned_ns - offset_ns) < CLOCK_NOISE_NS ? aligned_ns : offset_ns;
}

static size_t entry_size(enum series series)
{
    return series == SERIES_CPU ? sizeof(struct cpu_entry) : sizeof(struct history_entry);
}

static size_t bytes_max(enum series series)
{
    return series == SERIES_CPU || series == SERIES_WALL ? HISTORY_TIME_BYTES_MAX
                                                         : HISTORY_OTHER_BYTES_MAX;
}

/* Of the entries that have no span. */
static size_t plain_count(const struct history *history, enum series series)
{
    return history->tracks[series].entries.size / entry_size(series);
}

size_t history_count(const struct history *history, enum series series)
{
    return plain_count(history, series) + span_log_count(&history->tracks[series].spans);
}

const struct trace_span *history_span(const struct history *history, enum series series,
                                      size_t index)
{
    const size_t count = plain_count(history, series);
    return index < count ? NULL : span_log_span(&history->tracks[series].spans, index - count);
}

struct history_entry history_entry(const struct history *history, enum series series, size_t index)
{
    const void *const entries = history->tracks[series].entries.data;
    if (index >= plain_count(history, series))
        return span_log_entry(&history->tracks[series].spans, index - plain_count(history, series));
    if (series != SERIES_CPU)
        return ((const struct history_entry *)entries)[index];
    const struct cpu_entry *const entry = (const struct cpu_entry *)entries + index;
    return (struct history_entry){entry->node, entry->second, .values = {entry->cpu_ns}};
}

size_t history_bytes(const struct history *history)
{
    size_t bytes = history->recent.size;
    for (enum series series = 0; series < SERIES_COUNT; series++)
        bytes +=
            history->tracks[series].entries.size + span_log_bytes(&history->tracks[series].spans);
    return bytes;
}

static bool remove_stale(struct history *history, enum series series)
{
    struct track *const track = &history->tracks[series];
    char *const bytes = track->entries.data;
    const size_t count = plain_count(history, series), size = entry_size(series);
    const size_t all = history_count(history, series);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        struct history_entry entry = history_entry(history, series, i);
        if (entry_clip(&entry, track->first_second, UINT32_MAX))
            memcpy(bytes + kept++ * size, &entry, size);
    }
    track->entries.size = kept * size;
    track->coalesced_size = MINIMUM(track->coalesced_size, track->entries.size);
    if (kept < count)
        pages_discard(bytes + track->entries.size, track->entries.capacity - track->entries.size);
    span_log_trim(&track->spans, track->first_second, 0);
    return history_count(history, series) < all;
}

static size_t count_reaching(const struct history *history, enum series series, uint32_t second)
{
    size_t reaching = 0;
    for (size_t i = 0, count = history_count(history, series); i < count; i++) {
        const struct history_entry entry = history_entry(history, series, i);
        reaching += entry_end(&entry) > second;
    }
    return reaching;
}

bool history_shed(struct history *history, enum series series)
{
    struct track *const track = &history->tracks[series];
    const size_t count = history_count(history, series);
    uint32_t end = track->first_second;
    for (size_t i = 0; i < count; i++) {
        const struct history_entry entry = history_entry(history, series, i);
        end = MAXIMUM(end, entry_end(&entry));
    }
    while (track->first_second < end) {
        const uint32_t middle = track->first_second + (end - track->first_second) / 2;
        if (count_reaching(history, series, middle) <= count / 2)
            end = middle;
        else
            track->first_second = middle + 1;
    }
    return remove_stale(history, series);
}

bool history_expire(struct history *history, int64_t now_ns)
{
    const uint32_t oldest = history_second(history, now_ns - history->length_ns);
    const bool cleans =
        history->cleaned_second + history->length_ns / SECOND_NS / STALE_DIVISOR < oldest;
    bool any = false;
    for (enum series series = 0; series < SERIES_COUNT; series++) {
        struct track *const track = &history->tracks[series];
        track->first_second = MAXIMUM(track->first_second, oldest);
        any |= cleans && remove_stale(history, series);
    }
    if (cleans)
        history->cleaned_second = oldest;
    return any;
}

/* Coalesces entries each time that they have doubled. Returns whether that left too little room. */
static bool is_full(struct buffer *entries, size_t *coalesced_size, size_t size_max)
{
    if (entries->size < MINIMUM(2 * *coalesced_size + COALESCED_BYTES_MIN, size_max))
        return false;
    entries_coalesce(entries);
    *coalesced_size = entries->size;
    return entries->size > size_max / 4 * 3;
}

bool journal_add(struct journal *journal, const struct history_entry *entry,
                 const struct trace_span *span)
{
    if (span && span_log_add(&journal->spans, entry, span, JOURNAL_SPANS_MAX))
        return true;
    journal->lost_spans |= span != NULL;
    return buffer_append(&journal->entries, entry, sizeof *entry) == 0;
}

void journal_free(struct journal *journal)
{
    buffer_free(&journal->entries);
    span_log_free(&journal->spans);
    *journal = (struct journal){0};
}

/* False if it must be appended, for which there is then room. */
static bool add_to_recent(struct history *history, const struct history_entry *added)
{
    const struct buffer *const entries = &history->tracks[SERIES_CPU].entries;
    if (history->recent.size == 0)
        buffer_extend(&history->recent, RECENT_SLOTS * sizeof(uint32_t));
    uint32_t unused = UINT32_MAX;
    uint32_t *const index =
        history->recent.size
            ? (uint32_t *)history->recent.data +
                  hash_word((uint64_t)added->node << 32 | added->second) % RECENT_SLOTS
            : &unused;
    if (*index < plain_count(history, SERIES_CPU)) {
        struct cpu_entry *const entry = (struct cpu_entry *)entries->data + *index;
        if (entry->node == added->node && entry->second == added->second) {
            entry->cpu_ns = bounded_sum(entry->cpu_ns, added->values[0]);
            return true;
        }
    }
    if (entries->size >= bytes_max(SERIES_CPU))
        history_shed(history, SERIES_CPU);
    *index = (uint32_t)plain_count(history, SERIES_CPU);
    return false;
}

static void add_plain(struct history *history, struct history_entry entry)
{
    struct track *const track = &history->tracks[entry.series];
    if (!entry_clip(&entry, track->first_second, UINT32_MAX) ||
        (entry.series == SERIES_CPU && add_to_recent(history, &entry)))
        return;
    if (entry.series != SERIES_CPU &&
        is_full(&track->entries, &track->coalesced_size, bytes_max(entry.series)))
        history_shed(history, entry.series);
    /* A second that misses a sample is not held, and nor is anything before it. */
    if (buffer_append(&track->entries, &entry, entry_size(entry.series)) < 0)
        track->first_second = MAXIMUM(track->first_second, entry_end(&entry));
}

static void add_without_span(struct history *history, struct history_entry entry)
{
    struct track *const track = &history->tracks[entry.series];
    track->first_spanned_second = MAXIMUM(track->first_spanned_second, entry_end(&entry));
    add_plain(history, entry);
}

/* The oldest part of a track's time in spans stays without them. */
static void shed_spans(struct history *history, struct track *track)
{
    /* Adding to the track may shorten it, and would then trim the log under our feet. */
    struct span_log log = track->spans;
    const size_t count = span_log_count(&log) / SHED_SPANS_DIVISOR;
    track->spans = (struct span_log){0};
    for (size_t i = 0; i < count; i++)
        add_without_span(history, span_log_entry(&log, i));
    span_log_trim(&log, track->first_second, count);
    track->spans = log;
}

void history_add_in(struct history *history, struct history_entry entry,
                    const struct trace_span *span)
{
    struct track *const track = &history->tracks[entry.series];
    if (history->length_ns == 0 || (entry.values[0] == 0 && entry.values[1] == 0))
        return;
    span = span && span_is_set(span) ? span : NULL;
    for (struct journal *each = history->journals; each < history->journals + JOURNALS_MAX; each++)
        if (each->is_on && (is_full(&each->entries, &each->coalesced_size, JOURNAL_BYTES_MAX) ||
                            !journal_add(each, &entry, span)))
            journal_free(each);
    if (!span) {
        add_plain(history, entry);
        return;
    }
    if (span_log_count(&track->spans) == TRACK_SPANS_MAX)
        shed_spans(history, track);
    if (entry_clip(&entry, track->first_second, UINT32_MAX) &&
        !span_log_add(&track->spans, &entry, span, TRACK_SPANS_MAX))
        add_without_span(history, entry);
}

void history_add(struct history *history, struct history_entry entry)
{
    history_add_in(history, entry, NULL);
}

/* In at most three entries: the whole seconds, and a part of one at each end. */
void history_spread(struct history *history, struct history_entry entry, size_t index,
                    int64_t amount, int64_t length_ns, int64_t end_ns,
                    const struct trace_span *span)
{
    if (end_ns <= history->opened_ns)
        return;
    length_ns = MAXIMUM(length_ns, 1);
    const double rate = (double)amount / (double)length_ns;
    int64_t at_ns = MAXIMUM(end_ns - length_ns, history->opened_ns);
    int64_t left = amount - (int64_t)(rate * (double)(at_ns - (end_ns - length_ns)));
    while (at_ns < end_ns) {
        entry.second = history_second(history, at_ns);
        const int64_t next_ns = MINIMUM(history_time_ns(history, entry.second + 1), end_ns);
        const int64_t piece_ns = next_ns - at_ns;
        const int64_t pieces = piece_ns == SECOND_NS ? (end_ns - at_ns) / SECOND_NS : 1;
        at_ns += pieces * piece_ns;
        entry.more_seconds = (uint32_t)pieces - 1;
        entry.values[index] = at_ns == end_ns ? left / pieces : (int64_t)(rate * (double)piece_ns);
        left -= entry.values[index] * pieces;
        history_add_in(history, entry, span);
    }
}

void history_free(struct history *history)
{
    for (enum series series = 0; series < SERIES_COUNT; series++) {
        buffer_free(&history->tracks[series].entries);
        span_log_free(&history->tracks[series].spans);
    }
    for (size_t i = 0; i < JOURNALS_MAX; i++)
        journal_free(&history->journals[i]);
    buffer_free(&history->recent);
}
