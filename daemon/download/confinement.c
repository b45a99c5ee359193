#include "daemon/download/confinement.h"

#include "collector/base/explain.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <libgen.h>
#include <limits.h>
#include <linux/capability.h>
#include <linux/landlock.h>
#include <stdio.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

/* Reserved, and given to no account. It is not the gatherer's, which it could then signal. */
enum { DOWNLOADER_ID = 65531 };

/* LANDLOCK_ACCESS_FS_TRUNCATE, which older headers lack, and the first version to know it. */
enum { LANDLOCK_TRUNCATE = 1 << 14, LANDLOCK_TRUNCATE_VERSION = 3 };

struct capabilities {
    struct __user_cap_header_struct header;
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
};

static struct capabilities read_capabilities(void)
{
    struct capabilities own = {.header.version = _LINUX_CAPABILITY_VERSION_3};
    syscall(SYS_capget, &own.header, own.sets);
    return own;
}

/* Of the folder or, while that is missing, of the nearest one above it. */
static struct stat find_owner(const char *folder)
{
    char copy[PATH_MAX];
    (void)snprintf(copy, sizeof copy, "%s", folder);
    struct stat status = {0};
    for (char *path = copy; stat(path, &status) < 0 && strlen(path) > 1;)
        path = dirname(path);
    return status;
}

/* Root may lack the capability to change its user, or be the only user of its namespace. */
static bool is_unavailable(void)
{
    return errno == EPERM || errno == EINVAL;
}

/* Changing the user resets the ids for files, so those come second, with the capabilities kept. */
static int leave_root(const char *folder)
{
    const struct stat owner = find_owner(folder);
    struct capabilities own = read_capabilities();
    prctl(PR_SET_KEEPCAPS, 1, 0, 0, 0);
    if ((setgroups(0, NULL) < 0 && !is_unavailable()) ||
        (setresgid(DOWNLOADER_ID, DOWNLOADER_ID, DOWNLOADER_ID) < 0 && !is_unavailable()) ||
        (setresuid(DOWNLOADER_ID, DOWNLOADER_ID, DOWNLOADER_ID) < 0 && !is_unavailable()))
        return -errno;
    syscall(SYS_capset, &own.header, own.sets);
    setfsgid(owner.st_gid);
    setfsuid(owner.st_uid);
    return 0;
}

static int give_up_powers(const char *folder)
{
    const struct capabilities own = read_capabilities();
    if (own.sets[0].permitted != 0 || own.sets[1].permitted != 0) {
        for (unsigned long capability = 0; prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0;)
            capability++;
        const int error = geteuid() == 0 ? leave_root(folder) : 0;
        struct capabilities none = {.header.version = _LINUX_CAPABILITY_VERSION_3};
        if (error < 0 || syscall(SYS_capset, &none.header, none.sets) < 0)
            return error < 0 ? error : -errno;
    }
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ? -errno : 0;
}

/* Returns a descriptor for it, once it is known to be writable. */
static int make_folder(const char *folder)
{
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/", folder);
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        if (mkdir(path, 0700) < 0 && errno != EEXIST)
            return -errno;
    }
    /* access() would go by the real user id. */
    if (syscall(SYS_faccessat2, AT_FDCWD, folder, W_OK | X_OK, AT_EACCESS) < 0 &&
        (errno == EACCES || errno == EROFS))
        return -errno;
    const int fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

static void forbid_writing_elsewhere(int folder)
{
    const long version =
        syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    const uint64_t allowed = LANDLOCK_ACCESS_FS_WRITE_FILE | LANDLOCK_ACCESS_FS_REMOVE_DIR |
                             LANDLOCK_ACCESS_FS_REMOVE_FILE | LANDLOCK_ACCESS_FS_MAKE_DIR |
                             LANDLOCK_ACCESS_FS_MAKE_REG |
                             (version >= LANDLOCK_TRUNCATE_VERSION ? LANDLOCK_TRUNCATE : 0);
    const struct landlock_ruleset_attr handled = {
        .handled_access_fs = allowed | LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_MAKE_CHAR |
                             LANDLOCK_ACCESS_FS_MAKE_SOCK | LANDLOCK_ACCESS_FS_MAKE_FIFO |
                             LANDLOCK_ACCESS_FS_MAKE_BLOCK | LANDLOCK_ACCESS_FS_MAKE_SYM};
    const struct landlock_path_beneath_attr rule = {allowed, folder};
    CLEANUP(close_fd)
    const int rules = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);
    if (rules >= 0 &&
        syscall(SYS_landlock_add_rule, rules, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) == 0)
        syscall(SYS_landlock_restrict_self, rules, 0);
}

int confine_to_cache(const char *folder, struct reason *why)
{
    const int error = give_up_powers(folder);
    if (error < 0)
        return explain_errno(why, error, "cannot give up root's powers");
    CLEANUP(close_fd) const int fd = make_folder(folder);
    if (fd < 0)
        return explain_errno(why, fd, "set DEBUGINFOD_CACHE_PATH, since %.300s cannot be written",
                             folder);
    forbid_writing_elsewhere(fd);
    return 0;
}
