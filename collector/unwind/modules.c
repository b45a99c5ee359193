#include "collector/unwind/modules.h"

#include "collector/base/buffer.h"
#include "collector/base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

/* The host's limit on descriptors binds us too. The lowest numbers are left for connections. */
enum { CONNECTION_FDS_MAX = 512 };

bool file_identity_read(int fd, struct file_identity *identity)
{
    struct stat status;
    if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
        return false;
    *identity = (struct file_identity){status.st_dev, status.st_ino, status.st_size,
                                       timespec_ns(status.st_mtim)};
    return true;
}

int file_open(int directory, const char *path)
{
    struct stat status;
    if (fstatat(directory, path, &status, 0) < 0 || !S_ISREG(status.st_mode))
        return -1;
    return openat(directory, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
}

static void keep_file(struct module *module, int fd)
{
    if (fd < 0)
        return;
    struct rlimit limit;
    if (module->fd < 0 && getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        /* Growing a descriptor table that threads share takes milliseconds, so stay low while
         * there is plenty of room. */
        const bool plenty = (rlim_t)fd + CONNECTION_FDS_MAX < limit.rlim_cur;
        if (plenty) {
            module->fd = fd;
            return;
        }
        module->fd = fcntl(fd, F_DUPFD_CLOEXEC,
                           (int)MINIMUM(limit.rlim_cur / 2, (rlim_t)CONNECTION_FDS_MAX));
    }
    close(fd);
}

static bool is_same(const struct module *module, const struct module_info *info,
                    const struct file_identity *identity)
{
    const struct module_info *const known = &module->info;
    return memcmp(&module->identity, identity, sizeof *identity) == 0 &&
           known->kind == info->kind && known->build_id_size == info->build_id_size &&
           known->start - known->bias == info->start - info->bias &&
           memcmp(known->build_id, info->build_id, info->build_id_size) == 0 &&
           strcmp(known->path, info->path) == 0;
}

uint32_t modules_acquire(struct modules *modules, const struct module_info *info,
                         const struct file_identity *identity, int fd)
{
    if (!modules->table)
        modules->table = pages_allocate(MODULES_MAX * sizeof *modules->table);
    modules->limit = MAXIMUM(modules->limit, (uint32_t)FRAME_FIRST_MODULE);
    uint32_t number = modules->limit;
    for (uint32_t i = FRAME_FIRST_MODULE; i < modules->limit; i++) {
        const struct module *const module = modules_get(modules, i);
        if (module && is_same(module, info, identity)) {
            number = i;
            break;
        }
        if (!module)
            number = MINIMUM(number, i);
    }
    if (!modules->table || number == MODULES_MAX) {
        modules->limit = modules->table ? modules->limit : 0;
        close_fd(&fd);
        return 0;
    }
    struct module *const module = &modules->table[number];
    if (module->info.serial == 0) {
        *module = (struct module){.info = *info, .identity = *identity, .fd = -1};
        module->info.serial = ++modules->last_serial;
        modules->limit = MAXIMUM(modules->limit, number + 1);
        modules->count++;
    }
    keep_file(module, fd);
    module->references++;
    return number;
}

void modules_release(struct modules *modules, uint32_t number)
{
    struct module *const module = modules_get(modules, number);
    if (module)
        module->references--;
}

static bool is_unchanged(const struct module *module, int fd)
{
    struct file_identity now;
    return fd >= 0 && file_identity_read(fd, &now) &&
           memcmp(&now, &module->identity, sizeof now) == 0;
}

static int reopen(const struct module *module)
{
    CLEANUP(close_fd)
    int fd = module->own && module->identity.inode ? file_open(AT_FDCWD, module->info.path) : -1;
    return is_unchanged(module, fd) ? take_fd(&fd) : -1;
}

int module_file(struct module *module)
{
    if (module->fd < 0)
        keep_file(module, reopen(module));
    return module->fd;
}

int modules_open(struct modules *modules, uint64_t serial)
{
    for (uint32_t i = FRAME_FIRST_MODULE; i < modules->limit; i++) {
        const struct module *const module = &modules->table[i];
        if (module->info.serial != serial)
            continue;
        const int fd = module->fd >= 0 ? fcntl(module->fd, F_DUPFD_CLOEXEC, 0) : reopen(module);
        /* With a build id the symbolizer can tell for itself whether a touched file has changed. */
        if (fd < 0 || !module->identity.inode || module->info.build_id_size > 0 ||
            is_unchanged(module, fd))
            return fd < 0 ? -ENOENT : fd;
        close(fd);
    }
    return -ENOENT;
}

void modules_sweep(struct modules *modules)
{
    for (uint32_t i = FRAME_FIRST_MODULE; i < modules->limit; i++) {
        struct module *const module = modules_get(modules, i);
        if (module && module->references == 0 && !module->marked) {
            close_fd(&module->fd);
            module->info.serial = 0;
            modules->count--;
        } else if (module) {
            module->marked = false;
        }
    }
}

void modules_forget_files(struct modules *modules)
{
    for (uint32_t i = FRAME_FIRST_MODULE; i < modules->limit; i++)
        modules->table[i].fd = -1;
}

void modules_free(struct modules *modules)
{
    for (uint32_t i = FRAME_FIRST_MODULE; i < modules->limit; i++)
        if (modules_get(modules, i))
            close_fd(&modules->table[i].fd);
    pages_free(modules->table, MODULES_MAX * sizeof *modules->table);
    *modules = (struct modules){.last_serial = modules->last_serial};
}
