#include "daemon/attach/jit_names.h"

#include "collector/base/access.h"
#include "collector/base/clock.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

enum { STAT_START_TIME = 22 };

static bool has_generated_code(const struct address_space *space)
{
    for (size_t i = 0; i < BUFFER_COUNT(&space->placements, struct placement); i++)
        if (!((const struct placement *)space->placements.data)[i].is_elf)
            return true;
    return false;
}

static int64_t start_unix_ns(struct target *target)
{
    const int64_t ticks =
        (int64_t)target_read_stat(target, target->collection.pid, STAT_START_TIME);
    return ticks * (SECOND_NS / sysconf(_SC_CLK_TCK)) + clock_ns(CLOCK_REALTIME) -
           clock_ns(CLOCK_BOOTTIME) - SECOND_NS;
}

void jit_names_follow(struct jit_names *names, struct target *target)
{
    const struct address_space *const space = &target->collection.unwinder.space;
    struct perf_map *const file = &names->file;
    struct stat process, status;
    if (!has_generated_code(space) || target_has_ended(target) ||
        access_stat(space->proc, space->directory, &process, 0) < 0)
        return;
    (void)snprintf(file->path, sizeof file->path, "/proc/%d/root/tmp/perf-%d.map", space->pid,
                   target_read_inner_id(target, target->collection.pid));
    if (access_stat(AT_FDCWD, file->path, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return;
    /* The follower trusts a file of our own user's, and one that it has accepted before. */
    if (status.st_uid == process.st_uid && status.st_ino != file->seen.inode) {
        file->owner = status.st_uid;
        file->seen = (struct file_identity){.inode = status.st_ino, .size = INT64_MAX};
    }
    file->born_unix_ns = start_unix_ns(target);
    perf_map_follow(file, &names->map, 0);
}

void jit_names_apply(const struct jit_names *names, struct snapshot *snapshot)
{
    const struct module_info *const modules = snapshot->modules.data;
    struct snapshot_node *const nodes = snapshot->nodes.data;
    bool any_generated = false;
    for (size_t i = 0; i < BUFFER_COUNT(&snapshot->nodes, struct snapshot_node); i++) {
        const uint32_t module = frame_module(nodes[i].frame);
        if (module < FRAME_FIRST_MODULE ||
            modules[module - FRAME_FIRST_MODULE].kind != MODULE_ANONYMOUS)
            continue;
        any_generated = true;
        const char *const name = code_map_find_late(&names->map, frame_offset(nodes[i].frame));
        const int32_t text = name ? snapshot_add_text(snapshot, name) : -1;
        if (text >= 0)
            nodes[i].frame = frame_make(FRAME_TEXT, (uint64_t)text);
    }
    if (any_generated && names->map.entries.size > 0)
        snapshot_add_comment(snapshot,
                             "generated code is named from the perf map as it is now; "
                             "other code may have been at an address when it was sampled");
    else if (any_generated)
        snapshot_add_comment(
            snapshot, "generated code has no names: have its runtime write /tmp/perf-PID.map, "
                      "as the process's own user (jcmd PID Compiler.perfmap)");
}
