#include "collector/store/tally.h"

#include <string.h>

enum { SLOTS_MIN = 256 };

#define SUM_MAX (INT64_C(1) << 61)
/* Each entry may grow to this, whatever the sum. There is room for fewer than 2^21 entries. */
#define SMALL_ENTRY_MAX (INT64_C(1) << 40)

_Static_assert(TALLIES_BYTES_MAX / (2 * sizeof(int64_t)) < SUM_MAX / SMALL_ENTRY_MAX,
               "the small entries together stay below SUM_MAX");

size_t tally_value_count(enum profile_kind kind)
{
    static const uint8_t counts[PROFILE_KIND_COUNT] = {
        [PROFILE_CPU] = 1,  [PROFILE_WALL] = 1,  [PROFILE_THREADS] = 4, [PROFILE_THREADCREATE] = 1,
        [PROFILE_HEAP] = 4, [PROFILE_MUTEX] = 2, [PROFILE_BLOCK] = 2,
    };
    return counts[kind];
}

static size_t entry_size(const struct tally *tally)
{
    return sizeof(struct tally_entry) + tally_value_count(tally->kind) * sizeof(int64_t);
}

static struct tally_entry *find(const struct tally *tally, uint64_t node)
{
    const size_t size = entry_size(tally);
    for (uint64_t i = hash_word(node);; i++) {
        struct tally_entry *const entry =
            (void *)&tally->slots[(i & (tally->slot_count - 1)) * size];
        if (entry->node == node || entry->node == 0)
            return entry;
    }
}

const struct tally_entry *tally_find(const struct tally *tally, uint32_t node)
{
    const struct tally_entry *const entry = tally->slots && node ? find(tally, node) : NULL;
    return entry && entry->node == node ? entry : NULL;
}

static bool grow(struct tally *tally, size_t *bytes_held)
{
    struct tally larger = *tally;
    larger.slot_count = MAXIMUM(tally->slot_count * 2, (size_t)SLOTS_MIN);
    const size_t size = entry_size(tally), added = (larger.slot_count - tally->slot_count) * size;
    /* A new request always gets a start, however much the others hold. */
    if (tally->slots && *bytes_held + added > TALLIES_BYTES_MAX - MIB)
        return false;
    larger.slots = pages_allocate(larger.slot_count * size);
    if (!larger.slots)
        return false;
    for (const struct tally_entry *entry = NULL; (entry = tally_next(tally, entry));)
        memcpy(find(&larger, entry->node), entry, size);
    pages_free(tally->slots, tally->slot_count * size);
    *tally = larger;
    *bytes_held += added;
    return true;
}

static int64_t *values_of(struct tally *tally, uint32_t node, size_t *bytes_held)
{
    if (node == 0)
        return tally->overflow;
    struct tally_entry *entry = tally->slots ? find(tally, node) : NULL;
    if (entry && entry->node == node)
        return entry->values;
    if ((tally->count >= tally->slot_count / 4 * 3 && !grow(tally, bytes_held)) || !tally->slots)
        return tally->overflow;
    entry = find(tally, node);
    entry->node = node;
    tally->count++;
    return entry->values;
}

void tally_add(struct tally *tally, uint32_t node, const int64_t values[SAMPLE_VALUES],
               size_t *bytes_held)
{
    int64_t *const totals = values_of(tally, node, bytes_held);
    for (size_t i = 0; i < tally_value_count(tally->kind); i++) {
        /* A thread dump's values are ids and addresses, which nothing adds up. */
        const bool summed = tally->kind != PROFILE_THREADS || i == 0;
        const int64_t room = summed ? MAXIMUM(SUM_MAX - tally->sums[i], SMALL_ENTRY_MAX - totals[i])
                                    : INT64_MAX - totals[i];
        const int64_t added = MAXIMUM(MINIMUM(values[i], room), 0);
        totals[i] += added;
        tally->sums[i] += summed ? added : 0;
        tally->saturated |= added < values[i];
    }
}

/* Stacks come before spans, so those get none of the last third of the room. */
void tally_add_in(struct tally *tally, uint32_t node, int64_t time_ns,
                  const struct trace_span *span, size_t *bytes_held)
{
    if (span && span_is_set(span) && time_ns > 0) {
        const size_t before = span_log_bytes(&tally->spans);
        const size_t count_max = *bytes_held < TALLIES_BYTES_MAX / 3 * 2 ? SPANS_SHOWN_MAX : 0;
        const bool is_kept =
            node != 0 &&
            span_log_add(&tally->spans, &(struct history_entry){node, .values = {time_ns}}, span,
                         count_max);
        *bytes_held += span_log_bytes(&tally->spans) - before;
        tally->lost_spans |= !is_kept;
        if (is_kept)
            return;
    }
    tally_add(tally, node, (const int64_t[SAMPLE_VALUES]){time_ns}, bytes_held);
}

void tally_change_live(struct tally *tally, uint32_t node, int64_t objects, int64_t bytes,
                       size_t *bytes_held)
{
    int64_t *const totals = values_of(tally, node, bytes_held);
    totals[2] = (int64_t)((uint64_t)totals[2] + (uint64_t)objects);
    totals[3] = (int64_t)((uint64_t)totals[3] + (uint64_t)bytes);
}

struct tally_entry *tally_next(const struct tally *tally, const struct tally_entry *entry)
{
    const size_t size = entry_size(tally);
    for (size_t at = entry ? (size_t)((const uint8_t *)entry - tally->slots) + size : 0;
         tally->slots && at < tally->slot_count * size; at += size) {
        struct tally_entry *const next = (void *)(tally->slots + at);
        if (next->node != 0)
            return next;
    }
    return NULL;
}

void tally_free(struct tally *tally, size_t *bytes_held)
{
    pages_free(tally->slots, tally->slot_count * entry_size(tally));
    *bytes_held -= tally->slot_count * entry_size(tally) + span_log_bytes(&tally->spans);
    span_log_free(&tally->spans);
    *tally = (struct tally){.kind = tally->kind};
}
