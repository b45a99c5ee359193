/* Stacks, deduplicated: a node is a frame and the node that called it, so one number stands for a
 * whole stack. Nodes keep their numbers until they are swept. */
#pragma once

#include "collector/channel/frame.h"

enum { CALL_TREE_ROOT = 0, CALL_TREE_NODES_MAX = BY_WORD_SIZE(1 << 20, 1 << 17) };

/* The caller of a node that is on the free list. */
#define CALL_TREE_FREE UINT32_MAX

struct call_node {
    frame_t frame;
    uint32_t caller;
    uint32_t next; /* in its hash chain, or in the free list */
};

/* A zeroed tree is empty. */
struct call_tree {
    struct call_node *nodes;
    uint32_t *chains;
    uint8_t *marks;
    uint32_t capacity; /* a power of two */
    uint32_t chain_count;
    uint32_t limit; /* one past the highest node in use */
    uint32_t count;
    uint32_t pinned_count;
    uint32_t free_list;
    uint32_t childless; /* the node made last */
};

/* Reserves room in an empty tree. Without this, the first node reserves it for the most there can
 * be, which counts against the host's limits though it is never touched. */
bool call_tree_open(struct call_tree *tree, size_t nodes_max);

/* The node for a frame under a caller. A new one is added only while there are fewer than
 * `nodes_max`; otherwise the result is CALL_TREE_ROOT. */
uint32_t call_tree_intern(struct call_tree *tree, uint32_t caller, frame_t frame,
                          uint32_t nodes_max);

/* Keeps a node and its callers through the next sweep. */
void call_tree_mark(struct call_tree *tree, uint32_t node);
/* Keeps a node and its callers for good. */
void call_tree_pin(struct call_tree *tree, uint32_t node);
/* Frees the unmarked nodes, tells `keep` of each other one's frame, and clears the marks. */
void call_tree_sweep(struct call_tree *tree, void (*keep)(void *context, frame_t frame),
                     void *context);

size_t call_tree_bytes(const struct call_tree *tree);
#define CALL_NODE_BYTES (sizeof(struct call_node) + sizeof(uint32_t) + 1)
#define CALL_TREE_BYTES_MAX (CALL_TREE_NODES_MAX * CALL_NODE_BYTES)
void call_tree_free(struct call_tree *tree);
