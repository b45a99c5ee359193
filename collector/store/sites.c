#include "collector/store/sites.h"

#include <string.h>

enum { SWEEP_NODES_MIN = 1 << 13, SWEEP_TEXT_PERCENT = 50 };

static uint32_t context_text(frame_t frame)
{
    return frame_offset(frame) & ((1U << CONTEXT_TEXT_BITS) - 1);
}

/* A block may outlive the library that allocated it. */
static void hold_module(struct sites *sites, frame_t frame)
{
    if (modules_get(sites->store.modules, frame_module(frame)) &&
        !sites->held[frame_module(frame)]) {
        sites->held[frame_module(frame)] = true;
        modules_pin(sites->store.modules, frame_module(frame));
    }
}

static void release_modules(struct sites *sites)
{
    for (uint32_t number = 0; number < MODULES_MAX; number++)
        if (sites->held[number])
            modules_unpin(sites->store.modules, number);
    memset(sites->held, 0, sizeof sites->held);
}

uint32_t sites_intern(struct sites *sites, const struct sample *sample)
{
    for (uint32_t i = 0; i < sample->frame_count; i++)
        hold_module(sites, sample->frames[i]);
    return store_intern(&sites->store, sample);
}

struct site *sites_get(struct sites *sites, uint32_t node)
{
    const size_t count = BUFFER_COUNT(&sites->table, struct site);
    if (node >= count && !buffer_extend(&sites->table, (node + 1 - count) * sizeof(struct site)))
        return NULL;
    return (struct site *)sites->table.data + node;
}

static frame_t describe_frame(const struct sites *sites, frame_t frame, struct site_text *room,
                              struct sample *sample)
{
    if (frame_module(frame) != FRAME_TEXT)
        return frame;
    const char *const text = text_table_get(&sites->store.texts, (uint32_t)frame_offset(frame));
    const size_t size = strlen(text) + 1;
    const char *const known = memmem(room->text, sample->text_size, text, size);
    if (known)
        return frame_make(FRAME_TEXT, (uint64_t)(known - room->text));
    if (size > sizeof room->text - sample->text_size)
        return frame_marker(MARKER_LOST);
    memcpy(room->text + sample->text_size, text, size);
    sample->text_size += (uint32_t)size;
    return frame_make(FRAME_TEXT, sample->text_size - size);
}

void sites_describe(const struct sites *sites, uint32_t node, struct site_text *room,
                    struct sample *sample)
{
    sample->frames = room->frames;
    sample->text = room->text;
    if (node == CALL_TREE_ROOT) {
        room->frames[sample->frame_count++] = frame_marker(MARKER_LOST);
        return;
    }
    const struct call_node *const nodes = sites->store.tree.nodes;
    const char *const context =
        text_table_get(&sites->store.texts, context_text(nodes[node].frame));
    const size_t length = strcspn(context, "\n");
    memcpy(sample->thread, context, MINIMUM(length, sizeof sample->thread - 1));
    sample->labels = context[length] && context[length + 1] ? context + length + 1 : NULL;
    node = nodes[node].caller;
    if (frame_module(nodes[node].frame) == FRAME_KEY) {
        sample->key = frame_offset(nodes[node].frame);
        node = nodes[node].caller;
    }
    for (; node != CALL_TREE_ROOT && sample->frame_count < SAMPLE_FRAMES_MAX;
         node = nodes[node].caller) {
        const frame_t frame = describe_frame(sites, nodes[node].frame, room, sample);
        room->frames[sample->frame_count++] = frame;
    }
}

bool sites_need_sweep(const struct sites *sites)
{
    const uint32_t kept = sites->swept_count, added = sites->store.tree.count - kept;
    if (text_table_percent_full(&sites->store.texts) >= SWEEP_TEXT_PERCENT)
        return added > 0;
    return added >= MAXIMUM(MINIMUM(kept, (CALL_TREE_NODES_MAX - kept) / 4), SWEEP_NODES_MIN);
}

static void keep_frame(void *context, frame_t frame)
{
    struct sites *const sites = context;
    if (frame_module(frame) == FRAME_TEXT || frame_module(frame) == FRAME_CONTEXT)
        text_table_mark(&sites->store.texts, context_text(frame));
    else
        hold_module(sites, frame);
}

void sites_sweep(struct sites *sites)
{
    struct call_tree *const tree = &sites->store.tree;
    struct site *const table = sites->table.data;
    for (uint32_t node = 1; node < BUFFER_COUNT(&sites->table, struct site); node++)
        if (!tree->marks[node])
            table[node] = (struct site){0};
    release_modules(sites);
    call_tree_sweep(tree, keep_frame, sites);
    text_table_sweep(&sites->store.texts);
    sites->swept_count = tree->count;
}

void sites_free(struct sites *sites)
{
    release_modules(sites);
    store_free(&sites->store);
    buffer_free(&sites->table);
    sites->swept_count = 0;
}
