#include "daemon/session/roots.h"

#include "collector/base/access.h"
#include "collector/symbol/debug_root.h"
#include "daemon/privilege/spare_threads.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

/* Of the processes that map one module. */
enum { PROCESSES_TRIED_MAX = 4 };

/* Another mount namespace has other mount ids. Nothing here asks a file system's server. */
static bool is_our_root(int root)
{
    struct statx ours, theirs;
    const unsigned fields = STATX_INO | STATX_MNT_ID;
    return statx(AT_FDCWD, "/", AT_STATX_DONT_SYNC, fields, &ours) == 0 &&
           statx(root, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, fields, &theirs) == 0 &&
           ours.stx_ino == theirs.stx_ino && ours.stx_mnt_id == theirs.stx_mnt_id;
}

/* 0 if the process's root is now `last`, -EEXIST if it is ours, and -ESRCH if it cannot be had. */
static int take_root(struct roots *roots, const struct remote *remote)
{
    const struct address_space *const space = &remote->target.unwinder.space;
    char path[48];
    (void)snprintf(path, sizeof path, "%s/root", space->directory);
    CLEANUP(close_fd) int root = access_open(space->proc, path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (root < 0 || is_our_root(root))
        return root < 0 ? -ESRCH : -EEXIST;
    close_fd(&roots->last);
    roots->last = take_fd(&root);
    return 0;
}

static bool maps_module(const struct remote *remote, uint64_t serial)
{
    const struct address_space *const space = &remote->target.unwinder.space;
    const struct placement *const placements = space->placements.data;
    for (size_t i = 0; i < BUFFER_COUNT(&space->placements, struct placement); i++) {
        const struct module *const module = modules_get(space->modules, placements[i].module);
        if (module && module->info.serial == serial)
            return true;
    }
    return false;
}

static int open_root(void *context, uint64_t serial)
{
    struct roots *const roots = context;
    lock_take(roots->lock);
    unsigned tried = 0;
    FOR_EACH_REMOTE (remote, &roots->remotes->gatherer->targets)
        if (maps_module(remote, serial) &&
            (take_root(roots, remote) == 0 || ++tried == PROCESSES_TRIED_MAX))
            break;
    const int root = roots->last < 0 ? -ENOENT : fcntl(roots->last, F_DUPFD_CLOEXEC, 0);
    lock_release(roots->lock);
    return root;
}

static long run_read_link(const int64_t *arguments, void *bytes)
{
    return readlinkat((int)arguments[0], "", bytes, PATH_MAX);
}

/* One link that hangs stops all others from being read, and so takes one thread at most. */
static ssize_t read_link(int link, char target[PATH_MAX])
{
    return spare_threads_call(&(struct spare_call){
        run_read_link, {link}, .object = (uintptr_t)run_read_link, .output = target});
}

void roots_open(struct roots *roots, struct remotes *remotes, struct lock *lock)
{
    *roots = (struct roots){remotes, lock, .last = -1};
    take_root(roots, remotes_find(remotes, remotes->first_pid));
    debug_roots_use(&(struct debug_roots){roots, open_root, read_link});
}
