/* System calls that another process can keep from ever returning, as can a file server that hangs:
 * those on files that may be of FUSE or NFS, on memory that may be mapped from such files, and on
 * the files of /proc that take a process's locks.
 *
 * Each is made on a spare thread, which is left behind if it sleeps for too long. The call then
 * fails with ETIMEDOUT, and so does any other on the same object until the first has returned.
 * Otherwise they are as in collector/base/access.h. Any thread may call them, but none before the
 * process has forked and given up its powers. */
#pragma once

#include "collector/base/access.h"

int bounded_open(int directory, const char *path, int flags);
int bounded_stat(int directory, const char *path, struct stat *status, int flags);
ssize_t bounded_read(int fd, void *bytes, size_t size, off_t offset);
ssize_t bounded_read_memory(pid_t pid, uint64_t address, void *bytes, size_t size);
int bounded_open_event(const struct perf_event_attr *attributes, pid_t tid, int cpu);
int bounded_close(int fd);
void bounded_remove_pages(void *start, size_t size);

/* All of those, for access_redirect. */
extern const struct access_calls bounded_calls;
