/* Interns a snapshot's strings, modules, nodes and samples into another. */
#include "proto/merge.h"

#include "collector/store/call_tree.h"
#include "proto/labels.h"

#include <errno.h>
#include <string.h>

struct merger {
    struct snapshot *merged;
    struct merge_rules rules;
    struct table strings;
    struct buffer string_offsets; /* int32_t for each of `strings` */
    struct table modules;
    struct call_tree nodes; /* each is the merged snapshot's plus one */
    struct table samples;
    /* What the present source's modules and nodes became: int32_t each. */
    struct buffer new_modules;
    struct buffer new_nodes;
};

static void merger_free(struct merger *merger)
{
    table_free(&merger->strings);
    buffer_free(&merger->string_offsets);
    table_free(&merger->modules);
    call_tree_free(&merger->nodes);
    table_free(&merger->samples);
    buffer_free(&merger->new_modules);
    buffer_free(&merger->new_nodes);
}

static int32_t intern_text(struct merger *merger, const char *text)
{
    const int32_t number = table_intern(&merger->strings, text, strlen(text) + 1);
    if (number < 0)
        return number;
    if ((size_t)number == BUFFER_COUNT(&merger->string_offsets, int32_t)) {
        const int32_t offset = snapshot_add_text(merger->merged, text);
        if (offset < 0 || buffer_append(&merger->string_offsets, &offset, sizeof offset) < 0)
            return -ENOMEM;
    }
    return ((const int32_t *)merger->string_offsets.data)[number];
}

static int32_t intern_node(struct merger *merger, frame_t frame, int32_t caller)
{
    const uint32_t node =
        call_tree_intern(&merger->nodes, (uint32_t)(caller + 1), frame, CALL_TREE_NODES_MAX);
    if (node == CALL_TREE_ROOT)
        return -ENOMEM;
    const int32_t number = (int32_t)node - 1;
    if ((size_t)number == BUFFER_COUNT(&merger->merged->nodes, struct snapshot_node))
        return snapshot_add_node(merger->merged, frame, caller);
    return number;
}

static int merge_modules(struct merger *merger, const struct snapshot *source)
{
    const struct module_info *const modules = source->modules.data;
    merger->new_modules.size = 0;
    for (size_t i = 0; i < BUFFER_COUNT(&source->modules, struct module_info); i++) {
        int32_t number = table_intern(&merger->modules, &modules[i].serial, sizeof(uint64_t));
        if ((size_t)number == BUFFER_COUNT(&merger->merged->modules, struct module_info))
            number = snapshot_add_module(merger->merged, &modules[i]);
        if (number < 0 || buffer_append(&merger->new_modules, &number, sizeof number) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int translate_frame(struct merger *merger, const struct snapshot *source, frame_t *frame)
{
    const uint32_t module = frame_module(*frame);
    if (module == FRAME_MARKER)
        return 0;
    if (module == FRAME_TEXT) {
        const int32_t offset = intern_text(merger, snapshot_text(source, frame_offset(*frame)));
        *frame = frame_make(FRAME_TEXT, (uint64_t)offset);
        return MINIMUM(offset, 0);
    }
    const uint32_t *const new_modules = merger->new_modules.data;
    const size_t index = module - FRAME_FIRST_MODULE;
    *frame = index < BUFFER_COUNT(&merger->new_modules, int32_t)
                 ? frame_make(FRAME_FIRST_MODULE + new_modules[index], frame_offset(*frame))
                 : frame_marker(MARKER_NONE);
    return 0;
}

static int32_t translate_node(const struct merger *merger, int32_t node)
{
    const bool known = node >= 0 && (size_t)node < BUFFER_COUNT(&merger->new_nodes, int32_t);
    return known ? ((const int32_t *)merger->new_nodes.data)[node] : SNAPSHOT_NO_NODE;
}

static int merge_nodes(struct merger *merger, const struct snapshot *source)
{
    const struct snapshot_node *const nodes = source->nodes.data;
    merger->new_nodes.size = 0;
    for (size_t i = 0; i < BUFFER_COUNT(&source->nodes, struct snapshot_node); i++) {
        frame_t frame = nodes[i].frame;
        if (translate_frame(merger, source, &frame) < 0)
            return -ENOMEM;
        const int32_t number = intern_node(merger, frame, translate_node(merger, nodes[i].caller));
        if (number < 0 || buffer_append(&merger->new_nodes, &number, sizeof number) < 0)
            return -ENOMEM;
    }
    return 0;
}

int samples_accumulate(struct buffer *samples, struct table *seen,
                       const struct snapshot_sample *sample)
{
    const int32_t number = table_intern(seen, sample, offsetof(struct snapshot_sample, values));
    if (number < 0)
        return number;
    if ((size_t)number == BUFFER_COUNT(samples, struct snapshot_sample))
        return buffer_append(samples, sample, sizeof *sample);
    int64_t *const values = ((struct snapshot_sample *)samples->data)[number].values;
    for (size_t i = 0; i < SAMPLE_VALUES; i++)
        values[i] = value_sum(values[i], sample->values[i]);
    return 0;
}

static int merge_sample(struct merger *merger, const struct snapshot *source,
                        const struct snapshot_sample *original, bool subtract)
{
    if (!labels_pass(snapshot_text(source, original->labels), &merger->rules.trace))
        return 0;
    struct snapshot_sample sample = {.node = translate_node(merger, original->node),
                                     .key = merger->rules.key ? original->key : 0};
    if (sample.node == SNAPSHOT_NO_NODE)
        sample.node = intern_node(merger, frame_marker(MARKER_NONE), SNAPSHOT_NO_NODE);
    if (sample.node < 0)
        return -ENOMEM;
    if (merger->rules.labels) {
        const int32_t thread = intern_text(merger, snapshot_text(source, original->thread));
        const int32_t labels = intern_text(merger, snapshot_text(source, original->labels));
        if (thread < 0 || labels < 0)
            return -ENOMEM;
        sample.pid = original->pid;
        sample.thread = (uint32_t)thread;
        sample.labels = (uint32_t)labels;
    }
    for (int i = 0; i < merger->rules.value_count; i++)
        sample.values[i] = subtract ? value_sum(~original->values[i], 1) : original->values[i];
    return samples_accumulate(&merger->merged->samples, &merger->samples, &sample);
}

static int merge_source(struct merger *merger, const struct snapshot *source, bool subtract)
{
    if (merge_modules(merger, source) < 0 || merge_nodes(merger, source) < 0)
        return -ENOMEM;
    const struct snapshot_sample *const samples = source->samples.data;
    for (size_t i = 0; i < BUFFER_COUNT(&source->samples, struct snapshot_sample); i++)
        if (merge_sample(merger, source, &samples[i], subtract) < 0)
            return -ENOMEM;
    return 0;
}

static void remove_empty_samples(struct snapshot *snapshot)
{
    static const int64_t nothing[SAMPLE_VALUES];
    struct snapshot_sample *const samples = snapshot->samples.data;
    size_t kept = 0;
    for (size_t i = 0; i < BUFFER_COUNT(&snapshot->samples, struct snapshot_sample); i++)
        if (memcmp(samples[i].values, nothing, sizeof nothing) != 0)
            samples[kept++] = samples[i];
    snapshot->samples.size = kept * sizeof *samples;
}

int snapshot_merge(const struct snapshot *later, const struct snapshot *earlier,
                   struct merge_rules rules, struct snapshot *merged)
{
    CLEANUP(merger_free) struct merger merger = {.merged = merged, .rules = rules};
    merged->kind = later->kind;
    merged->time_unix_ns = later->time_unix_ns;
    merged->duration_ns = later->duration_ns;
    merged->period = later->period;
    /* One more node stands for samples that have none. */
    const size_t nodes_max = BUFFER_COUNT(&later->nodes, struct snapshot_node) +
                             (earlier ? BUFFER_COUNT(&earlier->nodes, struct snapshot_node) : 0) +
                             1;
    if (!call_tree_open(&merger.nodes, nodes_max) || merge_source(&merger, later, false) < 0 ||
        (earlier && merge_source(&merger, earlier, true) < 0))
        return -ENOMEM;
    remove_empty_samples(merged);
    return buffer_append(&merged->comments, later->comments.data, later->comments.size);
}
