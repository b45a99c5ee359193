#include "collector/base/access.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>

static const struct access_calls *redirected;

void access_redirect(const struct access_calls *calls)
{
    redirected = calls;
}

int access_open(int directory, const char *path, int flags)
{
    return redirected ? redirected->open(directory, path, flags) : openat(directory, path, flags);
}

int access_stat(int directory, const char *path, struct stat *status, int flags)
{
    return redirected ? redirected->stat(directory, path, status, flags)
                      : fstatat(directory, path, status, flags);
}

ssize_t access_read(int fd, void *bytes, size_t size, off_t offset)
{
    return redirected ? redirected->read(fd, bytes, size, offset) : pread(fd, bytes, size, offset);
}

ssize_t access_list_processes(int fd, void *entries, size_t size)
{
    return redirected ? redirected->list_processes(fd, entries, size)
                      : getdents64(fd, entries, size);
}

ssize_t access_read_memory(pid_t pid, uint64_t address, void *bytes, size_t size)
{
    if (redirected)
        return redirected->read_memory(pid, address, bytes, size);
    const struct iovec local = {bytes, size}, remote = {(void *)address, size};
    return process_vm_readv(pid, &local, 1, &remote, 1, 0);
}

int access_open_event(const struct perf_event_attr *attributes, pid_t tid, int cpu)
{
    if (redirected)
        return redirected->open_event(attributes, tid, cpu);
    return (int)syscall(SYS_perf_event_open, attributes, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

void *access_map_event(int fd, size_t size)
{
    return redirected ? redirected->map_event(fd, size)
                      : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
}

int access_signal_on_event(int fd, pid_t tid, int number)
{
    if (redirected)
        return redirected->signal_on_event(fd, tid, number);
    const struct f_owner_ex owner = {F_OWNER_TID, tid};
    return fcntl(fd, F_SETSIG, number) < 0 ? -1 : fcntl(fd, F_SETOWN_EX, &owner);
}

int access_signal(pid_t pid, pid_t tid, int number, union sigval value)
{
    if (redirected)
        return redirected->signal(pid, tid, number, value);
    siginfo_t info = {.si_signo = number, .si_code = SI_QUEUE};
    info.si_value = value;
    return (int)syscall(SYS_rt_tgsigqueueinfo, pid, tid, number, &info);
}
