/* A new stack's nodes are made one after another, so most nodes directly follow their callers.
 * Those are found there, and only the others are in the hash chains, where each look is a cache
 * miss. */
#include "collector/store/call_tree.h"

#include "collector/base/buffer.h"

#include <string.h>

enum { CHAINS_MIN = 1024 };

/* What `marks` may hold besides 0. */
enum { MARKED = 1, PINNED };

bool call_tree_open(struct call_tree *tree, size_t nodes_max)
{
    uint32_t capacity = CHAINS_MIN;
    while (capacity <= nodes_max && capacity < CALL_TREE_NODES_MAX)
        capacity *= 2;
    tree->nodes = pages_allocate(capacity * CALL_NODE_BYTES);
    if (!tree->nodes)
        return false;
    tree->capacity = capacity;
    tree->chains = (uint32_t *)(tree->nodes + capacity);
    tree->marks = (uint8_t *)(tree->chains + capacity);
    tree->chain_count = CHAINS_MIN;
    tree->limit = tree->count = 1;
    return true;
}

static uint32_t *chain_of(const struct call_tree *tree, uint32_t caller, frame_t frame)
{
    return &tree->chains[hash_word(frame + caller * 0x9e3779b97f4a7c15U) & (tree->chain_count - 1)];
}

/* Also threads the free list, lowest first, so that the top of the array tends to empty. */
static void rebuild_chains(struct call_tree *tree)
{
    const uint32_t old_count = tree->chain_count;
    for (tree->chain_count = CHAINS_MIN; tree->chain_count < tree->count;)
        tree->chain_count *= 2;
    pages_discard(tree->chains, old_count * sizeof *tree->chains);
    memset(tree->chains, 0, tree->chain_count * sizeof *tree->chains);
    tree->free_list = 0;
    for (uint32_t i = tree->limit - 1; i > CALL_TREE_ROOT; i--) {
        struct call_node *const node = &tree->nodes[i];
        if (node->caller == i - 1)
            continue;
        uint32_t *const first = node->caller == CALL_TREE_FREE
                                    ? &tree->free_list
                                    : chain_of(tree, node->caller, node->frame);
        node->next = *first;
        *first = i;
    }
}

static bool is_node(const struct call_tree *tree, uint32_t node, uint32_t caller, frame_t frame)
{
    return tree->nodes[node].frame == frame && tree->nodes[node].caller == caller;
}

static uint32_t find(const struct call_tree *tree, uint32_t caller, frame_t frame)
{
    if (caller == tree->childless)
        return CALL_TREE_ROOT;
    if (caller + 1 < tree->limit && is_node(tree, caller + 1, caller, frame))
        return caller + 1;
    uint32_t node = *chain_of(tree, caller, frame);
    while (node != CALL_TREE_ROOT && !is_node(tree, node, caller, frame))
        node = tree->nodes[node].next;
    return node;
}

uint32_t call_tree_intern(struct call_tree *tree, uint32_t caller, frame_t frame,
                          uint32_t nodes_max)
{
    if (!tree->nodes && !call_tree_open(tree, CALL_TREE_NODES_MAX))
        return CALL_TREE_ROOT;
    const uint32_t found = find(tree, caller, frame);
    if (found != CALL_TREE_ROOT || tree->count >= MINIMUM(nodes_max, tree->capacity))
        return found;

    const uint32_t node = tree->free_list ? tree->free_list : tree->limit++;
    if (tree->free_list)
        tree->free_list = tree->nodes[node].next;
    tree->nodes[node] = (struct call_node){.frame = frame, .caller = caller};
    tree->childless = node;
    if (node != caller + 1) {
        uint32_t *const chain = chain_of(tree, caller, frame);
        tree->nodes[node].next = *chain;
        *chain = node;
    }
    if (++tree->count > tree->chain_count)
        rebuild_chains(tree);
    return node;
}

void call_tree_mark(struct call_tree *tree, uint32_t node)
{
    for (; node != CALL_TREE_ROOT && !tree->marks[node]; node = tree->nodes[node].caller)
        tree->marks[node] = MARKED;
}

void call_tree_pin(struct call_tree *tree, uint32_t node)
{
    for (; node != CALL_TREE_ROOT && tree->marks[node] != PINNED; node = tree->nodes[node].caller) {
        tree->marks[node] = PINNED;
        tree->pinned_count++;
    }
}

void call_tree_sweep(struct call_tree *tree, void (*keep)(void *context, frame_t frame),
                     void *context)
{
    if (!tree->nodes)
        return;
    const uint32_t old_limit = tree->limit;
    tree->limit = tree->count = 1;
    for (uint32_t i = 1; i < old_limit; i++) {
        if (!tree->marks[i]) {
            tree->nodes[i].caller = CALL_TREE_FREE;
            continue;
        }
        if (tree->marks[i] == MARKED)
            tree->marks[i] = 0;
        tree->limit = i + 1;
        tree->count++;
        keep(context, tree->nodes[i].frame);
    }
    pages_discard(tree->nodes + tree->limit, (old_limit - tree->limit) * sizeof *tree->nodes);
    pages_discard(tree->marks + tree->limit, tree->capacity - tree->limit);
    rebuild_chains(tree);
}

size_t call_tree_bytes(const struct call_tree *tree)
{
    return tree->limit * sizeof *tree->nodes + tree->chain_count * sizeof *tree->chains;
}

void call_tree_free(struct call_tree *tree)
{
    pages_free(tree->nodes, tree->capacity * CALL_NODE_BYTES);
    *tree = (struct call_tree){0};
}
