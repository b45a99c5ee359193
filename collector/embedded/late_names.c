#include "collector/embedded/late_names.h"

#include "collector/runtime/generated.h"

static bool is_generated(const struct snapshot *snapshot, frame_t frame)
{
    const struct module_info *const modules = snapshot->modules.data;
    return frame_module(frame) >= FRAME_FIRST_MODULE &&
           modules[frame_module(frame) - FRAME_FIRST_MODULE].kind == MODULE_ANONYMOUS;
}

/* Another process may have other code at the same address. */
static void mark_nodes_of_others(const struct snapshot *snapshot, bool *marks)
{
    const struct snapshot_node *const nodes = snapshot->nodes.data;
    const struct snapshot_sample *const samples = snapshot->samples.data;
    const pid_t pid = getpid();
    for (size_t i = 0; i < BUFFER_COUNT(&snapshot->samples, struct snapshot_sample); i++)
        for (int32_t node = samples[i].node;
             samples[i].pid != pid && node != SNAPSHOT_NO_NODE && !marks[node];
             node = nodes[node].caller)
            marks[node] = true;
}

void late_names_apply(struct snapshot *snapshot)
{
    const struct code_map *const names = generated_names();
    const size_t count = BUFFER_COUNT(&snapshot->nodes, struct snapshot_node);
    CLEANUP(buffer_free) struct buffer of_others = {0};
    if (names->entries.size == 0 || !buffer_extend(&of_others, count * sizeof(bool)))
        return;
    mark_nodes_of_others(snapshot, of_others.data);
    struct snapshot_node *const nodes = snapshot->nodes.data;
    bool any = false;
    for (size_t i = 0; i < count; i++) {
        if (!is_generated(snapshot, nodes[i].frame) || ((const bool *)of_others.data)[i])
            continue;
        const char *const name = code_map_find_late(names, frame_offset(nodes[i].frame));
        const int32_t text = name ? snapshot_add_text(snapshot, name) : -1;
        if (text >= 0)
            nodes[i].frame = frame_make(FRAME_TEXT, (uint64_t)text);
        any |= text >= 0;
    }
    if (any)
        snapshot_add_comment(snapshot,
                             "some generated code is named from a perf map that was written after "
                             "it was sampled; other code may have been at its address then");
}
