/* Writes folded stacks. Frames that differ only in address read the same here, so the samples
 * are first gathered in a tree of names, and each stack gets one line. */
#include "proto/formats.h"
#include "proto/merge.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

enum { NO_BRANCH = -1 };

struct branch {
    int32_t caller;
    int32_t name;
};

struct tree {
    const struct names *names;
    struct table strings;
    struct table branches;       /* struct branch */
    struct buffer node_branches; /* int32_t for each node: its branch plus one, or 0 */
    struct buffer stacks;        /* struct snapshot_sample, with a branch for its node */
    struct table stacks_seen;
    struct buffer path; /* int32_t */
    struct output scratch;
};

static void tree_free(struct tree *tree)
{
    table_free(&tree->strings);
    table_free(&tree->branches);
    buffer_free(&tree->node_branches);
    buffer_free(&tree->stacks);
    table_free(&tree->stacks_seen);
    buffer_free(&tree->path);
    output_free(&tree->scratch);
}

/* Extends a branch by a location's functions, outermost first. */
static int32_t add_location(struct tree *tree, int32_t caller, const struct location *location)
{
    for (uint32_t i = location->symbol.count; i-- > 0;) {
        tree->scratch.bytes.size = 0;
        output_name(&tree->scratch, location->symbol.lines[i].name, TEXT_FRAME);
        output_bytes(&tree->scratch, "", 1);
        if (tree->scratch.error < 0)
            return -ENOMEM;
        const struct branch branch = {caller, table_intern(&tree->strings, tree->scratch.bytes.data,
                                                           tree->scratch.bytes.size)};
        caller = table_intern(&tree->branches, &branch, sizeof branch);
        if (branch.name < 0 || caller < 0)
            return -ENOMEM;
    }
    return caller;
}

static int32_t add_stack(struct tree *tree, int32_t leaf)
{
    int32_t *const known = tree->node_branches.data;
    tree->path.size = 0;
    int32_t node = leaf;
    for (; node >= 0 && known[node] == 0; node = names_caller(tree->names, node))
        if (buffer_append(&tree->path, &node, sizeof node) < 0)
            return -ENOMEM;
    int32_t branch = node >= 0 ? known[node] - 1 : NO_BRANCH;
    for (size_t i = BUFFER_COUNT(&tree->path, int32_t); i-- > 0;) {
        node = ((const int32_t *)tree->path.data)[i];
        branch = add_location(tree, branch, names_location(tree->names, node));
        if (branch < 0)
            return -ENOMEM;
        known[node] = branch + 1;
    }
    return branch;
}

static int gather(struct tree *tree)
{
    const struct snapshot *const snapshot = tree->names->snapshot;
    const size_t nodes = BUFFER_COUNT(&snapshot->nodes, struct snapshot_node);
    if (!buffer_extend(&tree->node_branches, nodes * sizeof(int32_t)))
        return -ENOMEM;
    const struct snapshot_sample *const samples = snapshot->samples.data;
    for (size_t i = 0; i < BUFFER_COUNT(&snapshot->samples, struct snapshot_sample); i++) {
        struct snapshot_sample stack = {.node = add_stack(tree, samples[i].node)};
        memcpy(stack.values, samples[i].values, sizeof stack.values);
        if (stack.node < 0 || samples_accumulate(&tree->stacks, &tree->stacks_seen, &stack) < 0)
            return -ENOMEM;
    }
    return 0;
}

static void write_line(struct tree *tree, int32_t leaf, int64_t value, struct output *output)
{
    tree->path.size = 0;
    for (int32_t index = leaf; index != NO_BRANCH;) {
        const struct branch *const branch = table_key(&tree->branches, (size_t)index);
        if (buffer_append(&tree->path, &branch->name, sizeof branch->name) < 0)
            output->error = -ENOMEM;
        index = branch->caller;
    }
    for (size_t i = BUFFER_COUNT(&tree->path, int32_t); i-- > 0;) {
        output_string(output, table_key(&tree->strings, ((const uint32_t *)tree->path.data)[i]));
        output_bytes(output, i > 0 ? ";" : " ", 1);
    }
    output_format(output, "%" PRId64 "\n", value);
}

void write_folded(const struct names *names, const struct profile_type *type, int value_index,
                  struct output *output)
{
    CLEANUP(tree_free) struct tree tree = {.names = names};
    if (gather(&tree) < 0) {
        output->error = -ENOMEM;
        return;
    }
    /* The format has no comments, but every tool reads a stack of no weight and draws nothing. */
    for (const char *comment = NULL; (comment = next_comment(names->snapshot, comment));) {
        output_string(output, "[comment: ");
        output_name(output, comment, TEXT_FRAME);
        output_string(output, "] 0\n");
    }
    const struct snapshot_sample *const stacks = tree.stacks.data;
    struct value_reader reader = {.type = type, .period = names->snapshot->period};
    for (size_t i = 0; i < table_count(&tree.stacks_seen) && output->error == 0; i++) {
        int64_t values[SAMPLE_VALUES];
        value_reader_next(&reader, stacks[i].values, values);
        if (values[value_index] != 0)
            write_line(&tree, stacks[i].node, values[value_index], output);
    }
}
