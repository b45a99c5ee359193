#include "collector/store/late_names.h"

#include "collector/gather/target.h"

enum { SEVERAL_PROCESSES = -1 };

static bool is_generated(const struct snapshot *snapshot, frame_t frame)
{
    const struct module_info *const modules = snapshot->modules.data;
    return frame_module(frame) >= FRAME_FIRST_MODULE &&
           modules[frame_module(frame) - FRAME_FIRST_MODULE].kind == MODULE_ANONYMOUS;
}

/* Which process each node is from, since another may have other code at the same address. */
static void find_owners(const struct snapshot *snapshot, pid_t *owners)
{
    const struct snapshot_node *const nodes = snapshot->nodes.data;
    const struct snapshot_sample *const samples = snapshot->samples.data;
    for (size_t i = 0; i < BUFFER_COUNT(&snapshot->samples, struct snapshot_sample); i++) {
        const pid_t pid = samples[i].pid ? samples[i].pid : SEVERAL_PROCESSES;
        for (int32_t node = samples[i].node;
             node != SNAPSHOT_NO_NODE && owners[node] != pid && owners[node] != SEVERAL_PROCESSES;
             node = nodes[node].caller)
            owners[node] = owners[node] == 0 ? pid : SEVERAL_PROCESSES;
    }
}

static bool name_code_of(struct target *target, struct snapshot *snapshot, struct buffer *owners)
{
    const size_t count = BUFFER_COUNT(&snapshot->nodes, struct snapshot_node);
    if (!runtimes_have_code_names(&target->runtimes))
        return false;
    if (owners->size == 0) {
        if (!buffer_extend(owners, count * sizeof(pid_t)))
            return false;
        find_owners(snapshot, owners->data);
    }
    struct snapshot_node *const nodes = snapshot->nodes.data;
    bool any = false;
    for (size_t i = 0; i < count; i++) {
        if (((const pid_t *)owners->data)[i] != target->pid ||
            !is_generated(snapshot, nodes[i].frame))
            continue;
        const char *const name =
            runtimes_name_code_late(&target->runtimes, frame_offset(nodes[i].frame));
        const int32_t text = name ? snapshot_add_text(snapshot, name) : -1;
        if (text >= 0)
            nodes[i].frame = frame_make(FRAME_TEXT, (uint64_t)text);
        any |= text >= 0;
    }
    return any;
}

void late_names_apply(struct gatherer *gatherer, struct snapshot *snapshot)
{
    CLEANUP(buffer_free) struct buffer owners = {0};
    bool any = false;
    FOR_EACH_TARGET (target, &gatherer->targets)
        any |= name_code_of(target, snapshot, &owners);
    FOR_EACH_TARGET (target, &gatherer->ended)
        any |= name_code_of(target, snapshot, &owners);
    if (any)
        snapshot_add_comment(snapshot,
                             "some generated code is named from a perf map that was written after "
                             "it was sampled; other code may have been at its address then");
}
