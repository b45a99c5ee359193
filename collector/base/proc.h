/* Reading /proc, through a descriptor that still works after chroot, and without malloc. */
#pragma once

#include "collector/base/buffer.h"

/* A line of /proc/PID/maps. */
struct mapping {
    uint64_t start;
    uint64_t limit;
    uint64_t offset;
    uint64_t inode;
    const char *path; /* within the text, without " (deleted)"; may be empty */
    bool readable;
    bool executable;
};

/* Replaces the buffer's contents with a file's, and ends them with NUL. */
PRINTF_LIKE(3, 4) int proc_read(int proc, struct buffer *text, const char *path_format, ...);

/* Reads the mapping at `*cursor`, cutting its line in place, and moves on to the next. Lines that
 * make no sense are passed over. False at the end. */
bool proc_next_mapping(char **cursor, struct mapping *mapping);

/* What follows "NAME:" and its space in text such as /proc/PID/status, or null. */
const char *proc_field(const char *text, const char *name);

/* Replaces the buffer's contents with the pid_t of each entry of a directory like "self/task". */
int proc_list_ids(int proc, const char *path, struct buffer *ids);

/* Whether the calling thread may be under a seccomp filter, where merely trying an unusual system
 * call can kill the process. */
bool proc_may_be_filtered(int proc);

/* Copies from a process's memory without faulting. Returns how many bytes could be read. */
size_t process_read(pid_t pid, uint64_t address, void *bytes, size_t size);
