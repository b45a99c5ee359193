/* The system calls on another process, or on its files, that may need root's powers or may hang. A
 * pprofd process bounds them, failing with ETIMEDOUT, and passes them to its broker if it has one
 * (daemon/privilege/); anywhere else they are the plain calls. Each returns what its system call
 * does, and sets errno likewise. */
#pragma once

#include "collector/base/common.h"

#include <signal.h>
#include <sys/stat.h>

struct perf_event_attr;

/* openat, for reading or with O_PATH. A broker opens only the profiled processes' files in /proc,
 * their roots and perf maps, the kernel's symbols, and ELF files. */
int access_open(int directory, const char *path, int flags);
/* fstatat. */
int access_stat(int directory, const char *path, struct stat *status, int flags);
/* pread, for the files of /proc/PID that check the reader at every read: syscall, stack and io,
 * and stat and wchan, which give zeros in place of an error. mem and maps are checked only when
 * they are opened. */
ssize_t access_read(int fd, void *bytes, size_t size, off_t offset);
/* fstat, pread and close_fd, for a file that a profiled process chose, and for those of its files
 * in /proc that wait for its memory. */
int access_stat_file(int fd, struct stat *status);
ssize_t access_read_file(int fd, void *bytes, size_t size, off_t offset);
void access_close(const int *fd);
/* MADV_REMOVE, which waits for whoever is writing to the same memory file. */
void access_remove_pages(void *start, size_t size);
/* getdents64, for /proc itself, which with hidepid lists only the reader's own processes. */
ssize_t access_list_processes(int fd, void *entries, size_t size);
/* process_vm_readv, of one range. */
ssize_t access_read_memory(pid_t pid, uint64_t address, void *bytes, size_t size);
/* perf_event_open, with no group and close-on-exec. A broker opens only software events, on the
 * caller or on a profiled process's thread. */
int access_open_event(const struct perf_event_attr *attributes, pid_t tid, int cpu);
/* mmap of an event's ring, shared and writable. */
void *access_map_event(int fd, size_t size);
/* An event that signals a thread, which finds the result in `si_fd`. That is no descriptor of the
 * caller's if a broker holds it: whoever has one can change its signal, which the kernel would then
 * send with root's authority. */
int access_open_signaller(const struct perf_event_attr *attributes, pid_t tid, int number);
/* PERF_EVENT_IOC_REFRESH. */
int access_refresh_signaller(int signaller, int count);
/* Accepts a negative one. */
void access_close_signaller(const int *signaller);
/* sigqueue, to one thread. A broker sends only 0 and real-time signals, here and above. */
int access_signal(pid_t pid, pid_t tid, int number, union sigval value);

/* Whether any of them has failed with ETIMEDOUT. */
bool access_has_timed_out(void);

/* A null member leaves the plain call. */
struct access_calls {
    int (*open)(int directory, const char *path, int flags);
    int (*stat)(int directory, const char *path, struct stat *status, int flags);
    ssize_t (*read)(int fd, void *bytes, size_t size, off_t offset);
    ssize_t (*read_file)(int fd, void *bytes, size_t size, off_t offset);
    int (*close)(int fd);
    void (*remove_pages)(void *start, size_t size);
    ssize_t (*list_processes)(int fd, void *entries, size_t size);
    ssize_t (*read_memory)(pid_t pid, uint64_t address, void *bytes, size_t size);
    int (*open_event)(const struct perf_event_attr *attributes, pid_t tid, int cpu);
    void *(*map_event)(int fd, size_t size);
    int (*open_signaller)(const struct perf_event_attr *attributes, pid_t tid, int number);
    int (*refresh_signaller)(int signaller, int count);
    void (*close_signaller)(int signaller);
    int (*signal)(pid_t pid, pid_t tid, int number, union sigval value);
};

/* Replaces the plain calls for good. Call it before starting any thread. */
void access_redirect(const struct access_calls *calls);
