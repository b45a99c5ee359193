#include "collector/store/totals.h"

#include <string.h>

static size_t entries_max(const struct tally *totals)
{
    return totals->kind == PROFILE_HEAP ? TOTAL_HEAP_ENTRIES_MAX : TOTAL_ENTRIES_MAX;
}

static bool has_room_for_context(const struct store *store, const struct tally *totals)
{
    return totals->count < entries_max(totals) / 2 &&
           store->tree.pinned_count < TOTAL_NODES_MAX / 2 &&
           text_table_percent_full(&store->texts) < TOTAL_CONTEXT_TEXT_PERCENT;
}

static bool has_room_for_stack(const struct store *store, const struct tally *totals,
                               const struct sample *sample)
{
    return totals->count < entries_max(totals) && store->tree.pinned_count < TOTAL_NODES_MAX &&
           (sample->text_size == 0 ||
            text_table_percent_full(&store->texts) < TOTAL_FRAME_TEXT_PERCENT);
}

static uint32_t node_without_context(struct store *store, struct tally *totals,
                                     const struct sample *sample)
{
    struct sample bare = *sample;
    bare.pid = 0;
    bare.labels = NULL;
    memset(bare.thread, 0, sizeof bare.thread);
    const uint32_t node = store_intern(store, &bare);
    store->has_garbage = true;
    if (tally_find(totals, node) || has_room_for_stack(store, totals, sample)) {
        totals->lost_contexts = true;
        return node;
    }
    store->overflows++;
    return CALL_TREE_ROOT;
}

/* False if the sample has a module that there is no room to keep for good. */
static bool pin_modules(struct store *store, const struct sample *sample)
{
    for (uint32_t i = 0; i < sample->frame_count; i++) {
        const uint32_t number = frame_module(sample->frames[i]);
        if (!modules_get(store->modules, number) || store->is_module_pinned[number])
            continue;
        if (store->pinned_modules == TOTAL_MODULES_MAX)
            return false;
        store->is_module_pinned[number] = true;
        store->pinned_modules++;
    }
    return true;
}

/* The node under which a sample is counted when its own has no entry yet. */
static uint32_t admit(struct store *store, struct tally *totals, const struct sample *sample,
                      uint32_t node)
{
    if (!has_room_for_context(store, totals))
        node = node_without_context(store, totals, sample);
    if (node == CALL_TREE_ROOT || tally_find(totals, node) || pin_modules(store, sample))
        return node;
    store->overflows++;
    store->has_garbage = true;
    return CALL_TREE_ROOT;
}

void totals_add(struct store *store, struct tally *totals, const struct sample *sample,
                uint32_t node)
{
    if (!tally_find(totals, node))
        node = admit(store, totals, sample, node);
    call_tree_pin(&store->tree, node);
    /* The heap's other two are live values, which belong to one request. */
    const int64_t values[SAMPLE_VALUES] = {sample->values[0], sample->values[1]};
    tally_add(totals, node, values, &store->tally_bytes);
}
