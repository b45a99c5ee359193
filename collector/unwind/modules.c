#include "collector/unwind/modules.h"

#include "collector/base/access.h"
#include "collector/base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

/* The host's limit on descriptors binds us too, and answering a request takes some. */
enum { DESCRIPTOR_SHARE = 4, FILES_ALWAYS_ALLOWED = 4, SPARE_FDS = 64 };

#define FOR_EACH_MODULE(module, modules)                                                           \
    for (uint32_t number_ = FRAME_FIRST_MODULE; number_ < (modules)->limit; number_++)             \
        for (struct module *module = modules_get(modules, number_); module; module = NULL)

static struct file_identity identity_of(const struct stat *status)
{
    return (struct file_identity){status->st_dev, status->st_ino, status->st_size,
                                  timespec_ns(status->st_mtim)};
}

bool file_identity_read(int fd, struct file_identity *identity)
{
    struct stat status;
    if (access_stat_file(fd, &status) < 0 || !S_ISREG(status.st_mode))
        return false;
    *identity = identity_of(&status);
    return true;
}

int file_open(int directory, const char *path)
{
    struct stat status;
    if (access_stat(directory, path, &status, 0) < 0 || !S_ISREG(status.st_mode))
        return -1;
    return access_open(directory, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
}

static bool is_unchanged(const struct module *module, int fd)
{
    struct file_identity now;
    return fd >= 0 && file_identity_read(fd, &now) &&
           memcmp(&now, &module->identity, sizeof now) == 0;
}

static bool may_reopen(const struct module *module)
{
    return !module->info.untrusted && module->identity.inode != 0;
}

static int reopen(const struct module *module)
{
    CLEANUP(access_close) int fd = may_reopen(module) ? file_open(AT_FDCWD, module->info.path) : -1;
    return is_unchanged(module, fd) ? take_fd(&fd) : -1;
}

static void close_file(struct modules *modules, struct module *module)
{
    modules->open_count -= module->fd >= 0;
    access_close(&module->fd);
    module->fd = -1;
}

static bool path_leads_to_file(const struct module *module)
{
    struct stat status;
    if (access_stat(AT_FDCWD, module->info.path, &status, 0) < 0)
        return false;
    const struct file_identity now = identity_of(&status);
    return memcmp(&now, &module->identity, sizeof now) == 0;
}

/* The least recently used module whose file could be opened again, or null. */
static struct module *choose_file_to_close(struct modules *modules)
{
    for (;;) {
        struct module *oldest = NULL;
        FOR_EACH_MODULE (module, modules)
            if (module->fd >= 0 && may_reopen(module) && !module->path_stale &&
                (!oldest || module->last_use < oldest->last_use))
                oldest = module;
        if (!oldest || path_leads_to_file(oldest))
            return oldest;
        oldest->path_stale = true;
    }
}

static rlim_t descriptor_limit(void)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) == 0 ? limit.rlim_cur : RLIM_INFINITY;
}

/* A new descriptor has the lowest free number, so a high one means that few are left. */
static bool has_room_for(const struct modules *modules, int fd)
{
    const rlim_t limit = descriptor_limit();
    return modules->open_count < FILES_ALWAYS_ALLOWED ||
           (modules->open_count < limit / DESCRIPTOR_SHARE &&
            (rlim_t)fd < limit - MINIMUM(limit / DESCRIPTOR_SHARE, (rlim_t)SPARE_FDS));
}

void modules_give_file(struct modules *modules, struct module *module, int fd)
{
    CLEANUP(access_close) int given = fd;
    module->last_use = ++modules->uses;
    if (given < 0 || module->fd >= 0)
        return;
    modules->unmapped_changed |= module->mappings == 0;
    module->path_stale = false;
    if (has_room_for(modules, given)) {
        module->fd = take_fd(&given);
        modules->open_count++;
        return;
    }
    /* It takes the other's number too, so that the high ones stay free. */
    struct module *const other = choose_file_to_close(modules);
    if (other && dup3(given, other->fd, O_CLOEXEC) >= 0)
        module->fd = take_fd(&other->fd);
}

/* The host may lower its limit at any time. */
static void close_excess_files(struct modules *modules)
{
    if (modules->open_count <= FILES_ALWAYS_ALLOWED)
        return;
    const rlim_t allowed =
        MAXIMUM(descriptor_limit() / DESCRIPTOR_SHARE, (rlim_t)FILES_ALWAYS_ALLOWED);
    for (struct module *module;
         modules->open_count > allowed && (module = choose_file_to_close(modules));)
        close_file(modules, module);
}

static bool is_same(const struct module *module, const struct module_info *info,
                    const struct file_identity *identity)
{
    const struct module_info *const known = &module->info;
    return memcmp(&module->identity, identity, sizeof *identity) == 0 &&
           known->kind == info->kind && known->build_id_size == info->build_id_size &&
           known->start - known->bias == info->start - info->bias &&
           memcmp(known->build_id, info->build_id, info->build_id_size) == 0 &&
           strcmp(known->path, info->path) == 0 && strcmp(known->started_as, info->started_as) == 0;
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
        access_close(&fd);
        return 0;
    }
    struct module *const module = &modules->table[number];
    if (module->info.serial == 0) {
        *module = (struct module){.info = *info, .identity = *identity, .fd = -1};
        module->info.serial = ++modules->last_serial;
        modules->limit = MAXIMUM(modules->limit, number + 1);
        modules->count++;
    }
    module->info.untrusted &= info->untrusted;
    module->mappings++;
    modules_give_file(modules, module, fd);
    return number;
}

void modules_release(struct modules *modules, uint32_t number)
{
    struct module *const module = modules_get(modules, number);
    if (module && --module->mappings == 0)
        modules->unmapped_changed = true;
}

void modules_pin(struct modules *modules, uint32_t number)
{
    struct module *const module = modules_get(modules, number);
    if (module)
        module->pins++;
}

void modules_unpin(struct modules *modules, uint32_t number)
{
    struct module *const module = modules_get(modules, number);
    if (module)
        module->pins--;
}

int modules_file(struct modules *modules, struct module *module)
{
    modules_give_file(modules, module, module->fd < 0 ? reopen(module) : -1);
    return module->fd;
}

static struct module *find_by_serial(const struct modules *modules, uint64_t serial)
{
    FOR_EACH_MODULE (module, modules)
        if (module->info.serial == serial)
            return module;
    return NULL;
}

static int open_file(const struct module *module)
{
    errno = 0;
    CLEANUP(access_close)
    int fd = module->fd >= 0 ? fcntl(module->fd, F_DUPFD_CLOEXEC, 0) : reopen(module);
    if (fd < 0 && (errno == EMFILE || errno == ENFILE))
        return -EMFILE;
    /* With a build id the symbolizer can tell for itself whether a touched file has changed. */
    return fd >= 0 && (!module->identity.inode || module->info.build_id_size > 0 ||
                       is_unchanged(module, fd))
               ? take_fd(&fd)
               : -ENOENT;
}

static int open_saved_names(const struct module *module)
{
    CLEANUP(access_close) int fd = memfd_create("pprofd-names", MFD_CLOEXEC);
    const int error = fd < 0 ? -errno : buffer_write(&module->saved_names, fd);
    return error < 0 ? error : take_fd(&fd);
}

int modules_open(struct modules *modules, uint64_t serial)
{
    const struct module *const module = find_by_serial(modules, serial);
    if (!module)
        return -ENOENT;
    const bool saved = module->saved_names.size > 0;
    const bool complete =
        saved && module->mappings == 0 && !module->has_new_frames && !module->being_named;
    const int fd = complete ? -ENOENT : open_file(module);
    return fd < 0 && saved ? open_saved_names(module) : fd;
}

void modules_note_frame(struct modules *modules, frame_t frame)
{
    struct module *const module = modules_get(modules, frame_module(frame));
    if (!module || module->has_new_frames || module->info.kind != MODULE_ELF)
        return;
    module->has_new_frames = true;
    modules->unmapped_changed |= module->mappings == 0;
}

bool module_awaits_names(const struct module *module)
{
    return module->mappings == 0 && module->has_new_frames && !module->being_named;
}

bool modules_close_unmapped(struct modules *modules)
{
    close_excess_files(modules);
    if (!modules->unmapped_changed)
        return false;
    modules->unmapped_changed = false;
    bool awaited = false;
    FOR_EACH_MODULE (module, modules) {
        awaited |= module_awaits_names(module);
        if (module->mappings == 0 && !module->has_new_frames && !module->being_named)
            close_file(modules, module);
    }
    return awaited;
}

void modules_abandon_unmapped(struct modules *modules)
{
    if (modules_close_unmapped(modules))
        FOR_EACH_MODULE (module, modules)
            if (module->mappings == 0) {
                module->has_new_frames = false;
                close_file(modules, module);
            }
}

void module_begin_naming(struct module *module)
{
    module->has_new_frames = false;
    module->being_named = true;
}

static void drop_saved_names(struct modules *modules, struct module *module)
{
    modules->saved_bytes -= module->saved_names.capacity;
    buffer_free(&module->saved_names);
}

static void drop_oldest_saved_names(struct modules *modules)
{
    struct module *oldest = NULL;
    FOR_EACH_MODULE (module, modules)
        if (module->saved_names.data && (!oldest || module->last_use < oldest->last_use))
            oldest = module;
    if (oldest)
        drop_saved_names(modules, oldest);
}

static void save_names(struct modules *modules, struct module *module, const struct buffer *names)
{
    const size_t capacity = ROUND_UP(names->size, (size_t)getpagesize());
    void *const copy = capacity <= SAVED_NAMES_BYTES_MAX ? pages_allocate(capacity) : NULL;
    drop_saved_names(modules, module);
    if (!copy)
        return;
    while (modules->saved_bytes + capacity > SAVED_NAMES_BYTES_MAX)
        drop_oldest_saved_names(modules);
    module->saved_names =
        (struct buffer){memcpy(copy, names->data, names->size), names->size, capacity};
    modules->saved_bytes += capacity;
}

void modules_end_naming(struct modules *modules, uint64_t serial, const struct buffer *names)
{
    struct module *const module = find_by_serial(modules, serial);
    if (!module)
        return;
    module->being_named = false;
    if (names->size > 0)
        save_names(modules, module, names);
    if (module->mappings == 0 && !module->has_new_frames)
        close_file(modules, module);
    modules->unmapped_changed |= module_awaits_names(module);
}

static void remove_module(struct modules *modules, struct module *module)
{
    close_file(modules, module);
    drop_saved_names(modules, module);
    modules->debug_frame_bytes -= module->debug_frame.size;
    buffer_free(&module->debug_frame);
    module->info.serial = 0;
    modules->count--;
}

void modules_sweep(struct modules *modules)
{
    FOR_EACH_MODULE (module, modules) {
        if (module->mappings == 0 && module->pins == 0 && !module->marked)
            remove_module(modules, module);
        module->marked = false;
    }
}

void modules_forget_files(struct modules *modules)
{
    FOR_EACH_MODULE (module, modules) {
        module->fd = -1;
        module->being_named = false;
    }
    modules->open_count = 0;
}

void modules_free(struct modules *modules)
{
    FOR_EACH_MODULE (module, modules)
        remove_module(modules, module);
    pages_free(modules->table, MODULES_MAX * sizeof *modules->table);
    *modules = (struct modules){.last_serial = modules->last_serial};
}
