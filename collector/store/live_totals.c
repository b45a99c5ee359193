#include "collector/store/live_totals.h"

enum { SLOTS_MIN = 128, CHANGES_PER_REBUILD = 1 << 15 };

/* So that all the totals together cannot wrap. */
#define TOTAL_MAX (INT64_C(1) << 44)

static bool is_nothing(const struct live_total *total)
{
    return total->values[0] == 0 && total->values[1] == 0;
}

static struct live_total *find(const struct live_totals *totals, uint32_t owner, uint32_t node)
{
    for (uint64_t i = hash_word((uint64_t)owner << 32 | node);; i++) {
        struct live_total *const slot = &totals->slots[i & (totals->slot_count - 1)];
        if (slot->owner == 0 || (slot->owner == owner && slot->node == node))
            return slot;
    }
}

/* Leaves out the totals that are zero. */
static void rebuild(struct live_totals *totals)
{
    struct live_totals next = {.slot_count = SLOTS_MIN, .departed = totals->departed};
    for (size_t i = 0; i < totals->slot_count; i++)
        next.used += !is_nothing(&totals->slots[i]);
    while (next.slot_count < LIVE_TOTALS_SLOTS_MAX && next.slot_count < 2 * next.used + 2)
        next.slot_count *= 2;
    if (!(next.slots = pages_allocate(next.slot_count * sizeof *next.slots)))
        return;
    for (size_t i = 0; i < totals->slot_count; i++)
        if (!is_nothing(&totals->slots[i]))
            *find(&next, totals->slots[i].owner, totals->slots[i].node) = totals->slots[i];
    pages_free(totals->slots, totals->slot_count * sizeof *totals->slots);
    *totals = next;
}

/* The last slots are kept for node 0. Null if even those are taken. */
static struct live_total *enter(struct live_totals *totals, uint32_t owner, uint32_t node)
{
    if (totals->used >= totals->slot_count / 4 * 3 &&
        (totals->slot_count < LIVE_TOTALS_SLOTS_MAX || ++totals->crowded >= CHANGES_PER_REBUILD))
        rebuild(totals);
    if (!totals->slots)
        return NULL;
    struct live_total *slot = find(totals, owner, node);
    if (slot->owner == 0 && totals->used >= totals->slot_count / 4 * 3)
        slot = find(totals, owner, node = 0);
    if (slot->owner != 0)
        return slot;
    if (totals->used >= totals->slot_count / 8 * 7)
        return NULL;
    totals->used++;
    *slot = (struct live_total){owner, .node = node};
    return slot;
}

/* Takes from `change` as much as the total can bear. */
static void apply(struct live_total *total, struct history *history, struct history_entry *change)
{
    struct history_entry applied = *change;
    applied.node = total->node;
    for (size_t i = 0; i < SERIES_VALUES; i++) {
        const int64_t next = MAXIMUM(MINIMUM(total->values[i] + change->values[i], TOTAL_MAX), 0);
        applied.values[i] = next - total->values[i];
        change->values[i] -= applied.values[i];
        total->values[i] = next;
    }
    history_add(history, applied);
}

void live_totals_change(struct live_totals *totals, struct history *history, uint32_t owner,
                        struct history_entry change)
{
    struct live_total *const total = enter(totals, owner, change.node);
    if (!total)
        return;
    apply(total, history, &change);
    struct live_total *const overflow = find(totals, owner, 0);
    if (overflow->owner != 0 && (change.values[0] < 0 || change.values[1] < 0))
        apply(overflow, history, &change);
}

void live_totals_depart(struct live_totals *totals, struct history *history, uint32_t owner,
                        uint32_t second)
{
    for (struct live_total *total = totals->slots;
         total && total < totals->slots + totals->slot_count; total++) {
        if (total->owner != owner || is_nothing(total))
            continue;
        const struct history_entry change = {
            total->node, second, {-total->values[0], -total->values[1]}, .series = SERIES_LIVE};
        if (BUFFER_COUNT(&totals->departed, struct history_entry) >= LIVE_DEPARTED_MAX ||
            buffer_append(&totals->departed, &change, sizeof change) < 0)
            history_add(history, change);
        total->values[0] = total->values[1] = 0;
    }
}

void live_totals_record_departures(struct live_totals *totals, struct history *history,
                                   uint32_t end)
{
    const struct history_entry *const changes = totals->departed.data;
    size_t count = 0;
    while (count < BUFFER_COUNT(&totals->departed, struct history_entry) &&
           changes[count].second < end)
        history_add(history, changes[count++]);
    buffer_remove(&totals->departed, 0, count * sizeof *changes);
    if (totals->departed.size == 0)
        buffer_free(&totals->departed);
}

void live_totals_hasten_departures(struct live_totals *totals, struct history *history,
                                   uint32_t second)
{
    struct history_entry *const changes = totals->departed.data;
    for (size_t i = 0; i < BUFFER_COUNT(&totals->departed, struct history_entry); i++)
        changes[i].second = MINIMUM(changes[i].second, second);
    live_totals_record_departures(totals, history, UINT32_MAX);
}

bool live_totals_next(const struct live_totals *totals, size_t *cursor, struct history_entry *entry)
{
    while (*cursor < totals->slot_count) {
        const struct live_total *const total = &totals->slots[(*cursor)++];
        *entry = (struct history_entry){total->node, .values = {total->values[0], total->values[1]},
                                        .series = SERIES_LIVE};
        if (!is_nothing(total))
            return true;
    }
    const size_t index = (*cursor)++ - totals->slot_count;
    if (index >= BUFFER_COUNT(&totals->departed, struct history_entry))
        return false;
    const struct history_entry *const change =
        (const struct history_entry *)totals->departed.data + index;
    *entry = (struct history_entry){
        change->node, .values = {-change->values[0], -change->values[1]}, .series = SERIES_LIVE};
    return true;
}

size_t live_totals_bytes(const struct live_totals *totals)
{
    return totals->slot_count * sizeof *totals->slots + totals->departed.size;
}

void live_totals_free(struct live_totals *totals)
{
    pages_free(totals->slots, totals->slot_count * sizeof *totals->slots);
    buffer_free(&totals->departed);
    *totals = (struct live_totals){0};
}
