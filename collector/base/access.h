/* The system calls on another process, or on its files, that may need root's powers. A pprofd that
 * has given those up passes them to its broker (daemon/privilege/); anywhere else they are the
 * plain calls. Each returns what its system call does, and sets errno likewise. */
#pragma once

#include "collector/base/common.h"

#include <signal.h>
#include <sys/stat.h>

struct perf_event_attr;

/* openat, for reading or with O_PATH. A broker opens only the profiled processes' files in /proc,
 * their roots and perf maps, and ELF files. */
int access_open(int directory, const char *path, int flags);
/* fstatat. */
int access_stat(int directory, const char *path, struct stat *status, int flags);
/* pread, for the files of /proc/PID that check the reader at every read: syscall, stack and io,
 * and stat and wchan, which give zeros in place of an error. mem and maps are checked only when
 * they are opened. */
ssize_t access_read(int fd, void *bytes, size_t size, off_t offset);
/* getdents64, for /proc itself, which with hidepid lists only the reader's own processes. */
ssize_t access_list_processes(int fd, void *entries, size_t size);
/* process_vm_readv, of one range. */
ssize_t access_read_memory(pid_t pid, uint64_t address, void *bytes, size_t size);
/* perf_event_open, with no group and close-on-exec. A broker opens only software events, on the
 * caller or on a profiled process's thread. */
int access_open_event(const struct perf_event_attr *attributes, pid_t tid, int cpu);
/* mmap of an event's ring, shared and writable. */
void *access_map_event(int fd, size_t size);
/* Says which thread an event signals once it has O_ASYNC. The kernel judges by who said that. */
int access_signal_on_event(int fd, pid_t tid, int number);
/* sigqueue, to one thread. A broker sends only 0 and real-time signals, here and above. */
int access_signal(pid_t pid, pid_t tid, int number, union sigval value);

struct access_calls {
    int (*open)(int directory, const char *path, int flags);
    int (*stat)(int directory, const char *path, struct stat *status, int flags);
    ssize_t (*read)(int fd, void *bytes, size_t size, off_t offset);
    ssize_t (*list_processes)(int fd, void *entries, size_t size);
    ssize_t (*read_memory)(pid_t pid, uint64_t address, void *bytes, size_t size);
    int (*open_event)(const struct perf_event_attr *attributes, pid_t tid, int cpu);
    void *(*map_event)(int fd, size_t size);
    int (*signal_on_event)(int fd, pid_t tid, int number);
    int (*signal)(pid_t pid, pid_t tid, int number, union sigval value);
};

/* Replaces the plain calls for good. Call it before starting any thread. */
void access_redirect(const struct access_calls *calls);
