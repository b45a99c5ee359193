#include "collector/gather/remote/join_forecast.h"

#include "collector/base/access.h"
#include "collector/base/preload_form.h"
#include "collector/gather/remote/remotes.h"

#include <stdio.h>
#include <string.h>

enum {
    /* A program that is going to join has mapped the library within this much CPU time, and joined
     * within the next. One that is idle is given the third on the wall clock. */
    LOAD_CPU_NS = 5 * MILLISECOND_NS,
    JOIN_CPU_NS = 100 * MILLISECOND_NS,
    JOIN_WAIT_NS = 2 * SECOND_NS,
    FLAG_FORKED_WITHOUT_EXEC = 0x40,
};

/* A copy joins before fork returns, or never. */
static bool is_copy(struct target *target)
{
    return task_read_stat(target_task(target, target->pid), &target->gatherer->text, STAT_FLAGS) &
           FLAG_FORKED_WITHOUT_EXEC;
}

static bool has_more_filters(struct remote *remote)
{
    const char *const status = target_read_file(&remote->target, "status");
    const char *const count = status ? proc_field(status, "Seccomp_filters") : NULL;
    return count && strtoull(count, NULL, 10) > remote->remotes->joins.key.filters;
}

static bool is_in_other_network(const struct target *target)
{
    char path[48];
    struct stat ours, theirs;
    (void)snprintf(path, sizeof path, "%d/ns/net", target->pid);
    return access_stat(target->gatherer->proc, path, &theirs, 0) == 0 &&
           access_stat(target->gatherer->proc, "self/ns/net", &ours, 0) == 0 &&
           ours.st_ino != theirs.st_ino;
}

static bool takes_every_signal(const struct target *target)
{
    char path[48];
    struct program_file program;
    (void)snprintf(path, sizeof path, "%d/exe", target->pid);
    CLEANUP(access_close) const int fd = file_open(target->gatherer->proc, path);
    return fd >= 0 && program_file_read(fd, &program) == 0 && program.is_go &&
           !program_file_has_symbol(fd, &program, "sigaction");
}

bool join_is_expected(struct remote *remote, int64_t waited_ns)
{
    struct target *const target = &remote->target;
    if (!remote->remotes->takes_joins || waited_ns >= JOIN_WAIT_NS)
        return false;
    const int64_t used_ns = remote_cpu_ns(remote) - remote->image.began_cpu_ns;
    if (used_ns < LOAD_CPU_NS || used_ns >= JOIN_CPU_NS)
        return used_ns < LOAD_CPU_NS;
    const char *const maps = target_read_file(target, "maps");
    if (!maps || !maps[0])
        return true;
    return strstr(maps, "/" MAIN_LIBRARY_STEM ".") && !is_copy(target) &&
           !has_more_filters(remote) && !is_in_other_network(target) && !takes_every_signal(target);
}
