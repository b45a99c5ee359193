#include "collector/capture/preload/spawn_directory.h"

#include "collector/base/raw_syscall.h"
#include "collector/capture/preload/state.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>

enum { CHANGES_MAX = 64 };

/* All of one object's changes of directory. Only the thread that uses that object touches it. */
struct change {
    int base; /* AT_FDCWD or the host's descriptor; -1 if the path is too long */
    char path[PATH_MAX];
};

static const posix_spawn_file_actions_t *_Atomic owners[CHANGES_MAX];
static struct change changes[CHANGES_MAX] LARGE_VARIABLE;
/* Some object's changes found no room. */
static _Atomic bool overflowed;

static int find(const posix_spawn_file_actions_t *actions)
{
    for (int i = 0; i < CHANGES_MAX; i++)
        if (owners[i] == actions)
            return i;
    return -1;
}

static struct change *find_or_add(const posix_spawn_file_actions_t *actions)
{
    const int known = find(actions);
    if (known >= 0)
        return &changes[known];
    for (int i = 0; i < CHANGES_MAX; i++) {
        const posix_spawn_file_actions_t *none = NULL;
        if (atomic_compare_exchange_strong(&owners[i], &none, actions)) {
            changes[i].base = AT_FDCWD;
            changes[i].path[0] = '\0';
            return &changes[i];
        }
    }
    overflowed = true;
    return NULL;
}

static void forget(const posix_spawn_file_actions_t *actions)
{
    const int known = find(actions);
    if (known >= 0)
        owners[known] = NULL;
}

int spawn_directory_open(const posix_spawn_file_actions_t *actions)
{
    const int known = actions ? find(actions) : -1;
    if (known < 0)
        return actions && overflowed ? -1 : AT_FDCWD;
    const struct change *const change = &changes[known];
    const long fd = change->base == -1 ? -1
                                       : RAW_SYSCALL(SYS_openat, change->base,
                                                     change->path[0] ? change->path : ".",
                                                     O_PATH | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? -1 : (int)fd;
}

EXPORT int posix_spawn_file_actions_addchdir_np(posix_spawn_file_actions_t *actions,
                                                const char *path)
{
    const int error = REAL(posix_spawn_file_actions_addchdir_np)(actions, path);
    QUIETLY;
    struct change *const change = error == 0 ? find_or_add(actions) : NULL;
    if (!change)
        return error;
    const size_t kept = path[0] == '/' ? 0 : strlen(change->path);
    if (kept + strlen(path) + sizeof "/" > sizeof change->path)
        change->base = -1;
    else
        stpcpy(stpcpy(change->path + kept, path), "/");
    return 0;
}

EXPORT int posix_spawn_file_actions_addfchdir_np(posix_spawn_file_actions_t *actions, int fd)
{
    const int error = REAL(posix_spawn_file_actions_addfchdir_np)(actions, fd);
    struct change *const change = error == 0 ? find_or_add(actions) : NULL;
    if (change) {
        change->base = fd < 0 ? -1 : fd;
        change->path[0] = '\0';
    }
    return error;
}

EXPORT int posix_spawn_file_actions_init(posix_spawn_file_actions_t *actions)
{
    forget(actions);
    return REAL(posix_spawn_file_actions_init)(actions);
}

EXPORT int posix_spawn_file_actions_destroy(posix_spawn_file_actions_t *actions)
{
    forget(actions);
    return REAL(posix_spawn_file_actions_destroy)(actions);
}
