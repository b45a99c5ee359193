#include "daemon/attach/target.h"

#include "collector/base/access.h"
#include "collector/base/explain.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

enum { STAT_STATE = 3, STAT_FLAGS = 9, STAT_VIRTUAL_SIZE = 23, STAT_START_STACK = 28 };
enum { FLAG_KERNEL_THREAD = 0x200000 };

void target_read_name(struct target *target, pid_t tid, char name[THREAD_NAME_MAX])
{
    struct buffer *const text = &target->collection.text;
    const struct task task = target_task(target, tid);
    if (proc_read(task.proc, text, "%d/task/%d/comm", task.pid, tid) == 0 && text->size > 0) {
        memset(name, 0, THREAD_NAME_MAX);
        memcpy(name, text->data, MINIMUM(text->size, (size_t)THREAD_NAME_MAX) - 1);
    }
}

uint64_t target_read_stat(struct target *target, pid_t tid, int field)
{
    struct buffer *const text = &target->collection.text;
    const struct task task = target_task(target, tid);
    if (proc_read(task.proc, text, "%d/task/%d/stat", task.pid, tid) < 0)
        return 0;
    const char *at = strrchr(text->data, ')');
    for (int i = STAT_STATE; at && i <= field; i++)
        at = strchr(at + 1, ' ');
    return at ? strtoull(at, NULL, 10) : 0;
}

pid_t target_read_inner_id(struct target *target, pid_t tid)
{
    struct buffer *const text = &target->collection.text;
    const struct task task = target_task(target, tid);
    const char *ids = proc_read(task.proc, text, "%d/task/%d/status", task.pid, tid) == 0
                          ? proc_field(text->data, "NSpid")
                          : NULL;
    for (char *end; ids && *ids != '\n' && *ids != '\0'; ids = end == ids ? NULL : end)
        tid = (pid_t)strtol(ids, &end, 10);
    return tid;
}

bool target_has_ended(const struct target *target)
{
    return poll(&(struct pollfd){.fd = target->pidfd, .events = POLLIN}, 1, 0) > 0;
}

bool target_is_readable(const struct target *target)
{
    char byte;
    return process_read(target->collection.unwinder.space.pid, target->main_root, &byte, 1) > 0 ||
           errno != EPERM;
}

int target_explain_refusal(const struct target *target, struct reason *why)
{
    return explain(why, -EACCES,
                   "no permission to examine process %d, which is another user's, has changed its "
                   "user or has capabilities: run pprofd as root (in a container, with "
                   "CAP_SYS_PTRACE and CAP_PERFMON)",
                   target->collection.pid);
}

/* A main thread may end before the others, and then tells nothing of the process. It lets go of the
 * memory some time before its state shows it. */
static void choose_live_thread(struct target *target)
{
    struct address_space *const space = &target->collection.unwinder.space;
    CLEANUP(buffer_free) struct buffer ids = {0};
    char path[32];
    (void)snprintf(path, sizeof path, "%d/task", target->collection.pid);
    if (target_read_stat(target, space->pid, STAT_VIRTUAL_SIZE) == 0)
        proc_list_ids(space->proc, path, &ids);
    for (size_t i = 0; i < BUFFER_COUNT(&ids, pid_t); i++) {
        const pid_t tid = ((const pid_t *)ids.data)[i];
        if (target_read_stat(target, tid, STAT_VIRTUAL_SIZE) > 0) {
            space->pid = tid;
            break;
        }
    }
    (void)snprintf(space->directory, sizeof space->directory, "%d", space->pid);
}

/* The kernel gives the paths of mappings from our own root where it can, even after chroot. */
static void open_root(struct address_space *space)
{
    char path[48];
    struct stat ours, theirs;
    (void)snprintf(path, sizeof path, "%s/ns/mnt", space->directory);
    if (access_stat(space->proc, path, &theirs, 0) < 0)
        return;
    close_fd(&space->root);
    space->root = AT_FDCWD;
    if (access_stat(space->proc, "self/ns/mnt", &ours, 0) == 0 && ours.st_ino == theirs.st_ino)
        return;
    (void)snprintf(path, sizeof path, "%s/root", space->directory);
    const int root = access_open(space->proc, path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    space->root = root < 0 ? AT_FDCWD : root;
}

static void find_main_module(struct target *target)
{
    const struct address_space *const space = &target->collection.unwinder.space;
    struct buffer *const text = &target->collection.text;
    if (proc_read(space->proc, text, "%s/auxv", space->directory) < 0)
        return;
    for (size_t i = 0; i < BUFFER_COUNT(text, Elf64_auxv_t); i++) {
        const Elf64_auxv_t *const entry = (const Elf64_auxv_t *)text->data + i;
        const struct placement *const main =
            entry->a_type == AT_ENTRY
                ? address_space_find(space, entry->a_un.a_val, space->generation)
                : NULL;
        if (main)
            target->main_module = main->module;
    }
    const uint64_t root = target_read_stat(target, space->pid, STAT_START_STACK);
    target->main_root = root ? root : target->main_root;
}

static int scan(struct target *target)
{
    struct address_space *const space = &target->collection.unwinder.space;
    choose_live_thread(target);
    open_root(space);
    const int error = address_space_scan(space, target->generation);
    if (error < 0)
        return error;
    /* The vDSO has no file, and the process may be gone by the time that names are wanted. */
    for (size_t i = 0; i < BUFFER_COUNT(&space->placements, struct placement); i++)
        address_space_open(space, (const struct placement *)space->placements.data + i, true);
    find_main_module(target);
    return 0;
}

bool target_refresh(struct target *target)
{
    struct address_space *const space = &target->collection.unwinder.space;
    if (space->generation == target->generation)
        return false;
    /* Once it has ended, its id may be another's, and what was known last must do. */
    const bool scanned = !target_has_ended(target) && scan(target) == 0;
    space->generation = target->generation;
    return scanned;
}

static int find_process(struct target *target, pid_t id, struct reason *why)
{
    struct collection *const collection = &target->collection;
    const int error =
        proc_read(collection->unwinder.space.proc, &collection->text, "%d/status", id);
    const char *const group = error == 0 ? proc_field(collection->text.data, "Tgid") : NULL;
    collection->pid = group ? (pid_t)strtol(group, NULL, 10) : id;
    collection->unwinder.space.pid = collection->pid;
    target->pidfd = (int)syscall(SYS_pidfd_open, collection->pid, 0);
    if (target->pidfd < 0)
        return errno == ESRCH ? explain(why, -ESRCH, "there is no process %d", id)
                              : explain_errno(why, -errno, "cannot watch process %d", id);
    if (!group)
        return target_explain_refusal(target, why);
    if (target_has_ended(target))
        return explain(why, -ESRCH, "process %d has ended", id);
    if (target_read_stat(target, id, STAT_FLAGS) & FLAG_KERNEL_THREAD)
        return explain(why, -EINVAL, "process %d is a kernel thread, with no program to profile",
                       id);
    return 0;
}

static bool is_32_bit(const struct address_space *space)
{
    char path[48];
    unsigned char identity[EI_NIDENT];
    (void)snprintf(path, sizeof path, "%s/exe", space->directory);
    CLEANUP(close_fd) const int fd = file_open(space->proc, path);
    return fd >= 0 && read(fd, identity, sizeof identity) == sizeof identity &&
           identity[EI_CLASS] == ELFCLASS32;
}

int target_open(struct target *target, pid_t id, struct reason *why)
{
    struct collection *const collection = &target->collection;
    struct unwinder *const unwinder = &collection->unwinder;
    struct address_space *const space = &unwinder->space;
    *space = (struct address_space){.modules = &target->modules,
                                    .cache = rule_cache_new(),
                                    .proc = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC),
                                    .root = AT_FDCWD};
    unwinder->reader = table_reader_get();
    unwinder->generation = &target->generation;
    unwinder->counters = &collection->counters;
    if (space->proc < 0 || !space->cache || !unwinder->reader)
        return explain_errno(why, -errno, "cannot start");
    if (table_reader_support() == TABLES_MISREAD)
        return explain(why, -ENOTSUP, TABLES_MISREAD_TEXT);
    int error = find_process(target, id, why);
    if (error < 0)
        return error;
    error = scan(target);
    if (error == -EACCES || error == -EPERM)
        return target_explain_refusal(target, why);
    if (error < 0)
        return explain_errno(why, error, "cannot read the mappings of process %d", id);
    if (is_32_bit(space))
        return explain(why, -ENOEXEC, "process %d is a 32-bit program, which is not supported", id);
    target_read_name(target, collection->pid, target->name);
    proc_read(space->proc, &target->command_line, "%s/cmdline", space->directory);
    return 0;
}
