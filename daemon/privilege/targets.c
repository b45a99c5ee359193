#include "daemon/privilege/targets.h"

#include "collector/base/proc.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

enum { GENERATIONS_MAX = 1024, SWEPT_PER_NEWCOMER = 3 };

struct lineage {
    pid_t pid, parent;
    uint64_t start;
};

static bool read_lineage(struct targets *targets, pid_t id, struct lineage *lineage)
{
    struct buffer *const text = &targets->text;
    const pid_t pid = proc_read_process_id(targets->proc, text, id);
    if (pid <= 0 || proc_read(targets->proc, text, "%d/stat", pid) < 0)
        return false;
    *lineage = (struct lineage){pid, (pid_t)proc_stat_field(text->data, STAT_PARENT),
                                proc_stat_field(text->data, STAT_START_TIME)};
    return true;
}

int targets_open(struct targets *targets, pid_t id, bool with_descendants)
{
    *targets = (struct targets){.proc = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC),
                                .with_descendants = with_descendants};
    struct lineage lineage;
    if (targets->proc < 0 || !read_lineage(targets, getpid(), &lineage))
        return -ENOENT;
    targets->own_start = lineage.start;
    if (!read_lineage(targets, id, &lineage))
        return 0;
    targets->first = lineage.pid;
    targets->first_start = lineage.start;
    proc_read(targets->proc, &targets->cgroup, "%d/cgroup", lineage.pid);
    for (size_t i = 0; i < TARGETS_ANCESTORS_MAX && read_lineage(targets, lineage.parent, &lineage);
         i++)
        targets->ancestors[i] = lineage.pid;
    return 0;
}

static bool is_known(const struct targets *targets, pid_t id)
{
    const size_t slot = (size_t)id % TARGETS_KNOWN_MAX;
    return targets->known[slot].id == id &&
           faccessat(targets->known[slot].directory, "stat", F_OK, 0) == 0;
}

static bool is_adopted(struct targets *targets, const struct lineage *lineage)
{
    bool may_adopt = lineage->parent == 1;
    for (size_t i = 0; i < TARGETS_ANCESTORS_MAX && targets->ancestors[i]; i++)
        may_adopt |= lineage->parent == targets->ancestors[i];
    if (!may_adopt || lineage->start < targets->own_start)
        return false;
    return !targets->cgroup.data ||
           (proc_read(targets->proc, &targets->text, "%d/cgroup", lineage->pid) == 0 &&
            strcmp(targets->text.data, targets->cgroup.data) == 0);
}

static bool descends_from_first(struct targets *targets, struct lineage lineage)
{
    for (int i = 0; i < GENERATIONS_MAX && targets->first != 0; i++) {
        if (lineage.pid == targets->first && lineage.start == targets->first_start)
            return true;
        if (!targets->with_descendants || lineage.start < targets->first_start ||
            lineage.pid == getpid() || lineage.pid == getppid())
            return false;
        if (is_known(targets, lineage.pid) || is_adopted(targets, &lineage))
            return true;
        /* A parent that has just ended has left it to another. */
        if (lineage.parent == 0 || (!read_lineage(targets, lineage.parent, &lineage) &&
                                    !read_lineage(targets, lineage.pid, &lineage)))
            return false;
    }
    return false;
}

static void forget(struct targets *targets, size_t slot)
{
    if (targets->known[slot].id != 0)
        close(targets->known[slot].directory);
    targets->known[slot].id = 0;
}

static void forget_some_ended(struct targets *targets)
{
    for (size_t i = 0, checked = 0; i < TARGETS_KNOWN_MAX && checked < SWEPT_PER_NEWCOMER; i++) {
        targets->swept = (targets->swept + 1) % TARGETS_KNOWN_MAX;
        const pid_t id = targets->known[targets->swept].id;
        checked += id != 0;
        if (id != 0 && !is_known(targets, id))
            forget(targets, targets->swept);
    }
}

int targets_check(struct targets *targets, pid_t id)
{
    if (id <= 0)
        return -ESRCH;
    if (is_known(targets, id))
        return 0;
    char name[16];
    (void)snprintf(name, sizeof name, "%d", id);
    CLEANUP(close_fd) int directory = openat(targets->proc, name, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct lineage lineage;
    if (directory < 0 || !read_lineage(targets, id, &lineage))
        return -ESRCH;
    if (!descends_from_first(targets, lineage))
        return faccessat(directory, "stat", F_OK, 0) == 0 ? -EACCES : -ESRCH;
    const size_t slot = (size_t)id % TARGETS_KNOWN_MAX;
    forget_some_ended(targets);
    forget(targets, slot);
    targets->known[slot].id = id;
    targets->known[slot].directory = take_fd(&directory);
    return 0;
}
