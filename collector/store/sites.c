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

static uint32_t intern(void *context, const struct sample *sample)
{
    struct sites *const sites = context;
    for (uint32_t i = 0; i < sample->frame_count; i++)
        hold_module(sites, sample->frames[i]);
    return store_intern(&sites->store, sample);
}

static frame_t describe_frame(struct sites *sites, frame_t frame, struct sample *sample)
{
    if (frame_module(frame) != FRAME_TEXT)
        return frame;
    const char *const text = text_table_get(&sites->store.texts, (uint32_t)frame_offset(frame));
    const size_t size = strlen(text) + 1;
    const char *const known = memmem(sites->text, sample->text_size, text, size);
    if (known)
        return frame_make(FRAME_TEXT, (uint64_t)(known - sites->text));
    if (size > sizeof sites->text - sample->text_size)
        return frame_marker(MARKER_LOST);
    memcpy(sites->text + sample->text_size, text, size);
    sample->text_size += (uint32_t)size;
    return frame_make(FRAME_TEXT, sample->text_size - size);
}

static void describe(void *context, uint32_t node, struct sample *sample)
{
    struct sites *const sites = context;
    sample->frames = sites->frames;
    sample->text = sites->text;
    if (node == CALL_TREE_ROOT) {
        sites->frames[sample->frame_count++] = frame_marker(MARKER_LOST);
        return;
    }
    const struct call_node *const nodes = sites->store.tree.nodes;
    const char *const text = text_table_get(&sites->store.texts, context_text(nodes[node].frame));
    const size_t length = strcspn(text, "\n");
    memcpy(sample->thread, text, MINIMUM(length, sizeof sample->thread - 1));
    sample->labels = text[length] && text[length + 1] ? text + length + 1 : NULL;
    node = nodes[node].caller;
    if (frame_module(nodes[node].frame) == FRAME_KEY) {
        sample->key = frame_offset(nodes[node].frame);
        node = nodes[node].caller;
    }
    for (; node != CALL_TREE_ROOT && sample->frame_count < SAMPLE_FRAMES_MAX;
         node = nodes[node].caller) {
        const frame_t frame = describe_frame(sites, nodes[node].frame, sample);
        sites->frames[sample->frame_count++] = frame;
    }
}

static bool needs_sweep(void *context)
{
    const struct sites *const sites = context;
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

static void mark(void *context, uint32_t node)
{
    call_tree_mark(&((struct sites *)context)->store.tree, node);
}

static void sweep(void *context)
{
    struct sites *const sites = context;
    struct call_tree *const tree = &sites->store.tree;
    release_modules(sites);
    call_tree_sweep(tree, keep_frame, sites);
    text_table_sweep(&sites->store.texts);
    sites->swept_count = tree->count;
}

struct site_store sites_open(struct sites *sites, struct modules *modules)
{
    sites->store.modules = modules;
    sites->store.is_for_sites = true;
    return (struct site_store){sites, intern, describe, needs_sweep, mark, sweep};
}

void sites_free(struct sites *sites)
{
    release_modules(sites);
    store_free(&sites->store);
    sites->swept_count = 0;
}
