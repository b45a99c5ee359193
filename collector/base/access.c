#include "collector/base/access.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>

static struct access_calls redirected;
static _Atomic bool timed_out;

void access_redirect(const struct access_calls *calls)
{
    redirected = *calls;
}

bool access_has_timed_out(void)
{
    return timed_out;
}

static long noted(long result)
{
    if (result < 0 && errno == ETIMEDOUT)
        timed_out = true;
    return result;
}

int access_open(int directory, const char *path, int flags)
{
    return redirected.open ? (int)noted(redirected.open(directory, path, flags))
                           : openat(directory, path, flags);
}

int access_stat(int directory, const char *path, struct stat *status, int flags)
{
    return redirected.stat ? (int)noted(redirected.stat(directory, path, status, flags))
                           : fstatat(directory, path, status, flags);
}

int access_stat_file(int fd, struct stat *status)
{
    return redirected.stat && fd >= 0 ? access_stat(fd, "", status, AT_EMPTY_PATH)
                                      : fstat(fd, status);
}

ssize_t access_read(int fd, void *bytes, size_t size, off_t offset)
{
    return redirected.read ? noted(redirected.read(fd, bytes, size, offset))
                           : pread(fd, bytes, size, offset);
}

ssize_t access_read_file(int fd, void *bytes, size_t size, off_t offset)
{
    return redirected.read_file ? noted(redirected.read_file(fd, bytes, size, offset))
                                : pread(fd, bytes, size, offset);
}

void access_close(const int *fd)
{
    if (*fd >= 0 && redirected.close)
        noted(redirected.close(*fd));
    else
        close_fd(fd);
}

void access_remove_pages(void *start, size_t size)
{
    if (redirected.remove_pages)
        redirected.remove_pages(start, size);
    else
        madvise(start, size, MADV_REMOVE);
}

ssize_t access_list_processes(int fd, void *entries, size_t size)
{
    return redirected.list_processes ? redirected.list_processes(fd, entries, size)
                                     : getdents64(fd, entries, size);
}

ssize_t access_read_memory(pid_t pid, uint64_t address, void *bytes, size_t size)
{
    if (redirected.read_memory)
        return noted(redirected.read_memory(pid, address, bytes, size));
    const struct iovec local = {bytes, size}, remote = {pointer_to(address), size};
    return process_vm_readv(pid, &local, 1, &remote, 1, 0);
}

int access_open_event(const struct perf_event_attr *attributes, pid_t tid, int cpu)
{
    if (redirected.open_event)
        return (int)noted(redirected.open_event(attributes, tid, cpu));
    return (int)syscall(SYS_perf_event_open, attributes, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

void *access_map_event(int fd, size_t size)
{
    return redirected.map_event ? redirected.map_event(fd, size)
                                : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
}

int access_open_signaller(const struct perf_event_attr *attributes, pid_t tid, int number)
{
    if (redirected.open_signaller)
        return redirected.open_signaller(attributes, tid, number);
    const struct f_owner_ex owner = {F_OWNER_TID, tid};
    CLEANUP(close_fd) int fd = access_open_event(attributes, tid, -1);
    return fd < 0 || fcntl(fd, F_SETSIG, number) < 0 || fcntl(fd, F_SETOWN_EX, &owner) < 0 ||
                   fcntl(fd, F_SETFL, O_ASYNC) < 0
               ? -1
               : take_fd(&fd);
}

int access_refresh_signaller(int signaller, int count)
{
    return redirected.refresh_signaller ? redirected.refresh_signaller(signaller, count)
                                        : ioctl(signaller, PERF_EVENT_IOC_REFRESH, count);
}

void access_close_signaller(const int *signaller)
{
    if (*signaller >= 0 && redirected.close_signaller)
        redirected.close_signaller(*signaller);
    else
        close_fd(signaller);
}

int access_signal(pid_t pid, pid_t tid, int number, union sigval value)
{
    if (redirected.signal)
        return redirected.signal(pid, tid, number, value);
    siginfo_t info = {.si_signo = number, .si_code = SI_QUEUE};
    info.si_value = value;
    return (int)syscall(SYS_rt_tgsigqueueinfo, pid, tid, number, &info);
}
