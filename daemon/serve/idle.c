#include "daemon/serve/idle.h"

#include "collector/base/clock.h"

/* A service is idle after five seconds of stillness, and its wall time is up to three seconds late.
 * So the second that began this long before the news's last one is both still and whole. */
enum { MODEL_AGE_SECONDS = 4 };

static bool is_repeated(uint64_t series)
{
    return series == SERIES_WALL || series == SERIES_RESIDENT;
}

static bool cut(const struct chunk *chunk, const struct chunk_entry *entry, int64_t from,
                int64_t to, struct chunk_entry *part)
{
    const int64_t first_value = entry->values[0];
    if (!chunk_entry_cut(entry, from, to, part))
        return false;
    if (chunk_site_of(chunk, entry)->series == SERIES_RESIDENT)
        part->values[0] = first_value;
    return true;
}

static void cut_repeated(struct idle *idle, struct chunk *news)
{
    struct chunk_state *const state =
        (struct chunk_state *)news->rows[CHUNK_STATES].data + chunk_count(news, CHUNK_STATES) - 1;
    if (idle->repeated_second == 0)
        return;
    /* If the clock was set, the news dates those seconds otherwise. */
    const int64_t step_ms = state->clock_offset_ms - chunk_state(&idle->recent)->clock_offset_ms;
    idle->repeated_second =
        MINIMUM(MAXIMUM(idle->repeated_second + step_ms / 1000, 0), state->until_ms / 1000 + 1);
    state->since_ms =
        MINIMUM(MAXIMUM(state->since_ms, idle->repeated_second * 1000), state->until_ms);
    struct chunk_entry *const entries = news->rows[CHUNK_ENTRIES].data;
    size_t count = 0;
    FOR_EACH_CHUNK_ENTRY (entry, news) {
        struct chunk_entry part = *entry;
        if (!is_repeated(chunk_site_of(news, entry)->series) ||
            cut(news, entry, idle->repeated_second, INT64_MAX, &part))
            entries[count++] = part;
    }
    news->rows[CHUNK_ENTRIES].size = count * sizeof *entries;
}

static void add_recent(struct chunk_copier *copier, int64_t last_second)
{
    FOR_EACH_CHUNK_ENTRY (entry, copier->from) {
        if (!is_repeated(chunk_site_of(copier->from, entry)->series))
            continue;
        for (int64_t second = last_second - MODEL_AGE_SECONDS; second <= last_second; second++) {
            struct chunk_entry part;
            if (!cut(copier->from, entry, second, second + 1, &part))
                continue;
            part.site = chunk_copy(copier, CHUNK_SITES, entry->site);
            chunk_sum(copier->to, &part);
        }
    }
}

void idle_take_news(struct idle *idle, struct chunk *news, int64_t now_ns)
{
    const int64_t until_ms = chunk_state(news)->until_ms;
    struct chunk recent = {0};
    CLEANUP(chunk_copier_free) struct chunk_copier old = {&recent, .from = &idle->recent};
    CLEANUP(chunk_copier_free) struct chunk_copier new = {&recent, .from = news};
    add_recent(&old, until_ms / 1000);
    add_recent(&new, until_ms / 1000);
    const struct chunk_state state = chunk_copy_state(&new);
    chunk_append(&recent, CHUNK_STATES, &state);
    cut_repeated(idle, news);
    chunk_free(&idle->recent);
    idle->recent = recent;
    idle->received_ns = now_ns;
    idle->until_ms = until_ms;
}

/* Of the seconds after the model, the news had a part already. */
static void sum_missing(const struct idle *idle, int64_t model, int64_t from, int64_t to,
                        struct chunk *sums)
{
    const int64_t unheard = MINIMUM(MAXIMUM(from, model + MODEL_AGE_SECONDS + 1), to);
    FOR_EACH_CHUNK_ENTRY (entry, &idle->recent) {
        const bool is_level = chunk_site_of(&idle->recent, entry)->series == SERIES_RESIDENT;
        const int64_t value = MINIMUM(MAXIMUM(entry->values[0], 0), INT64_C(1) << 50);
        if (entry->first_second >= from && entry->first_second < to)
            chunk_sum(sums, &(struct chunk_entry){entry->site,
                                                  entry->first_second,
                                                  1,
                                                  {is_level ? INT64_MIN / 2 : -value}});
        if (entry->first_second != model)
            continue;
        for (int64_t second = from; second < unheard; second++)
            chunk_sum(sums, &(struct chunk_entry){entry->site, second, 1, {value}});
        int64_t total = value;
        if (unheard < to && (is_level || !__builtin_mul_overflow(value, to - unheard, &total)))
            chunk_sum(sums, &(struct chunk_entry){entry->site, unheard, to - unheard, {total}});
    }
}

bool idle_repeat(struct idle *idle, int64_t until_ns, struct chunk *chunk)
{
    const struct chunk_state *const last = chunk_state(&idle->recent);
    const int64_t model = last->until_ms / 1000 - MODEL_AGE_SECONDS;
    const int64_t to = (last->until_ms + (until_ns - idle->received_ns) / MILLISECOND_NS) / 1000;
    if (!last->is_idle || idle->recent.error || to * 1000 <= idle->until_ms ||
        to >= CHUNK_SECOND_LIMIT)
        return false;
    CLEANUP(chunk_free) struct chunk sums = {0};
    sum_missing(idle, model, MAXIMUM(model + 1, idle->repeated_second), to, &sums);
    CLEANUP(chunk_copier_free) struct chunk_copier copier = {chunk, .from = &idle->recent};
    FOR_EACH_CHUNK_ENTRY (sum, &sums) {
        if (sum->values[0] <= 0)
            continue;
        struct chunk_entry entry = *sum;
        entry.site = chunk_copy(&copier, CHUNK_SITES, sum->site);
        chunk_append(chunk, CHUNK_ENTRIES, &entry);
    }
    struct chunk_state state = chunk_copy_state(&copier);
    state.since_ms = idle->until_ms;
    state.until_ms = to * 1000;
    state.restates_live = false;
    chunk_append(chunk, CHUNK_STATES, &state);
    if (sums.error || chunk->error)
        return false;
    idle->until_ms = state.until_ms;
    idle->repeated_second = to;
    return true;
}

void idle_free(struct idle *idle)
{
    chunk_free(&idle->recent);
    *idle = (struct idle){0};
}
