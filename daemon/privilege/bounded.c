#include "daemon/privilege/bounded.h"

#include "daemon/privilege/spare_threads.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>

enum object_kind { OBJECT_PATH, OBJECT_DEVICE, OBJECT_PROC_FILE, OBJECT_PROCESS, OBJECT_PAGES };

static uint64_t object_of(enum object_kind kind, uint64_t number)
{
    return hash_word(hash_word(number) + kind);
}

struct file {
    uint64_t object;
    bool is_local; /* on a block device or in memory, so that no process or server answers for it */
    bool is_in_proc;
};

/* Nothing here asks the file system's server. */
static struct file examine(int fd)
{
    static _Atomic dev_t proc_device;
    struct stat proc;
    struct statx status;
    if (proc_device == 0 && stat("/proc", &proc) == 0)
        proc_device = proc.st_dev;
    if (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_INO, &status) < 0)
        return (struct file){.object = object_of(OBJECT_DEVICE, 0), .is_local = errno == EBADF};
    const dev_t device = makedev(status.stx_dev_major, status.stx_dev_minor);
    if (device == proc_device)
        return (struct file){object_of(OBJECT_PROC_FILE, status.stx_ino), .is_in_proc = true};
    return (struct file){object_of(OBJECT_DEVICE, device),
                         .is_local = status.stx_dev_major != 0 || fcntl(fd, F_GET_SEALS) >= 0};
}

/* Most of /proc never waits for a process, and is read many times a second. */
static bool is_plain_proc_path(int directory, const char *path)
{
    static const char *const others[] = {"root", "exe",  "cwd",  "fd/",     "map_files",
                                         "..",   "maps", "auxv", "environ", "mem"};
    if (directory < 0 || path[0] == '/')
        return false;
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (strstr(path, others[i]))
            return false;
    return examine(directory).is_in_proc;
}

static long call_on_path(struct spare_call *call, int directory, const char *path, int flags)
{
    call->arguments[0] = directory;
    call->arguments[1] = flags;
    call->input = path;
    call->input_size = strlen(path) + 1;
    call->object = object_of(OBJECT_PATH, hash_bytes(path, call->input_size) +
                                              (directory < 0 ? 0 : examine(directory).object));
    return spare_threads_call(call);
}

static long run_open(const int64_t *arguments, void *bytes)
{
    return openat((int)arguments[0], bytes, (int)arguments[1]);
}

int bounded_open(int directory, const char *path, int flags)
{
    if (is_plain_proc_path(directory, path))
        return openat(directory, path, flags);
    return (int)call_on_path(&(struct spare_call){run_open, .opens = true}, directory, path, flags);
}

static long run_stat(const int64_t *arguments, void *bytes)
{
    struct stat status;
    if (fstatat((int)arguments[0], bytes, &status, (int)arguments[1]) < 0)
        return -1;
    memcpy(bytes, &status, sizeof status);
    return sizeof status;
}

int bounded_stat(int directory, const char *path, struct stat *status, int flags)
{
    if (path[0] ? is_plain_proc_path(directory, path) : examine(directory).is_local)
        return fstatat(directory, path, status, flags);
    return call_on_path(&(struct spare_call){run_stat, .output = status}, directory, path, flags) <
                   0
               ? -1
               : 0;
}

/* The arguments are the source, the size and the position. */
static ssize_t read_in_pieces(struct spare_call call, void *bytes, size_t size)
{
    size_t done = 0;
    for (long got = SPARE_BYTES_MAX; done < size && got == SPARE_BYTES_MAX; done += (size_t)got) {
        call.output = (char *)bytes + done;
        call.arguments[1] = (int64_t)MINIMUM(size - done, (size_t)SPARE_BYTES_MAX);
        got = spare_threads_call(&call);
        if (got < 0)
            return done > 0 ? (ssize_t)done : -1;
        call.arguments[2] = (int64_t)((uint64_t)call.arguments[2] + (uint64_t)got);
    }
    return (ssize_t)done;
}

static long run_read(const int64_t *arguments, void *bytes)
{
    return pread((int)arguments[0], bytes, (size_t)arguments[1], arguments[2]);
}

ssize_t bounded_read(int fd, void *bytes, size_t size, off_t offset)
{
    const struct file file = examine(fd);
    if (file.is_local)
        return pread(fd, bytes, size, offset);
    if (!file.is_in_proc && offset >= 0 &&
        preadv2(fd, &(struct iovec){bytes, size}, 1, offset, RWF_NOWAIT) == (ssize_t)size)
        return (ssize_t)size;
    return read_in_pieces((struct spare_call){run_read, {fd, 0, offset}, .object = file.object},
                          bytes, size);
}

static long run_read_memory(const int64_t *arguments, void *bytes)
{
    const size_t size = (size_t)arguments[1];
    return process_vm_readv((pid_t)arguments[0], &(struct iovec){bytes, size}, 1,
                            &(struct iovec){pointer_to((uint64_t)arguments[2]), size}, 1, 0);
}

ssize_t bounded_read_memory(pid_t pid, uint64_t address, void *bytes, size_t size)
{
    const struct spare_call call = {run_read_memory,
                                    {pid, 0, (int64_t)address},
                                    .object = object_of(OBJECT_PROCESS, (uint64_t)pid)};
    return read_in_pieces(call, bytes, size);
}

static long run_open_event(const int64_t *arguments, void *bytes)
{
    return syscall(SYS_perf_event_open, bytes, (pid_t)arguments[0], (int)arguments[1], -1,
                   PERF_FLAG_FD_CLOEXEC);
}

int bounded_open_event(const struct perf_event_attr *attributes, pid_t tid, int cpu)
{
    const struct spare_call call = {run_open_event,
                                    {tid != 0 ? tid : gettid(), cpu},
                                    object_of(OBJECT_PROCESS, (uint64_t)tid),
                                    .input = attributes,
                                    .input_size = sizeof *attributes,
                                    .opens = true};
    return (int)spare_threads_call(&call);
}

static long run_close(const int64_t *arguments, void *bytes)
{
    (void)bytes;
    return close((int)arguments[0]);
}

int bounded_close(int fd)
{
    const struct file file = examine(fd);
    if (file.is_local || file.is_in_proc)
        return close(fd);
    return (int)spare_threads_call(
        &(struct spare_call){run_close, {fd}, file.object, .releases = true});
}

static long run_remove_pages(const int64_t *arguments, void *bytes)
{
    (void)bytes;
    return madvise(pointer_to((uint64_t)arguments[0]), (size_t)arguments[1], MADV_REMOVE);
}

void bounded_remove_pages(void *start, size_t size)
{
    spare_threads_call(&(struct spare_call){run_remove_pages,
                                            {(int64_t)(uintptr_t)start, (int64_t)size},
                                            .object = object_of(OBJECT_PAGES, (uintptr_t)start)});
}

const struct access_calls bounded_calls = {.open = bounded_open,
                                           .stat = bounded_stat,
                                           .read = bounded_read,
                                           .read_file = bounded_read,
                                           .close = bounded_close,
                                           .remove_pages = bounded_remove_pages,
                                           .read_memory = bounded_read_memory,
                                           .open_event = bounded_open_event};
