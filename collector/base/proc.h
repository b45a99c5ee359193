/* Reading /proc, through a descriptor that still works after chroot, and without malloc. */
#pragma once

#include "collector/base/buffer.h"
#include "collector/base/clock.h"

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

/* The same for a file that is open, from its start. */
int proc_read_again(int fd, struct buffer *text);

/* Reads the mapping at `*cursor`, cutting its line in place, and moves on to the next. Lines that
 * make no sense are passed over. False at the end. */
bool proc_next_mapping(char **cursor, struct mapping *mapping);

/* What follows "NAME:" and its space in text such as /proc/PID/status, or null. */
const char *proc_field(const char *text, const char *name);

/* The process that a thread belongs to, or 0 if that cannot be read. `text` is working memory. */
pid_t proc_read_process_id(int proc, struct buffer *text, pid_t tid);

/* Differs from one boot to the next. 0 if it cannot be read. */
uint64_t proc_boot_number(void);

/* The fields of a stat file, numbered as in proc(5). The times are in clock ticks. */
enum {
    STAT_PARENT = 4,
    STAT_FLAGS = 9,
    STAT_USER_TIME = 14,
    STAT_SYSTEM_TIME = 15,
    STAT_CHILDREN_USER_TIME = 16,
    STAT_CHILDREN_SYSTEM_TIME = 17,
    STAT_THREADS = 20,
    STAT_START_TIME = 22,
    STAT_VIRTUAL_SIZE = 23,
    STAT_START_STACK = 28,
    STAT_WAIT_CHANNEL = 35,
    STAT_EXIT_STATUS = 52,
};

/* A numeric field, from the fourth on; 0 if it is missing. */
uint64_t proc_stat_field(const char *text, int number);

static inline int64_t proc_ticks_ns(uint64_t ticks)
{
    return (int64_t)ticks * (SECOND_NS / sysconf(_SC_CLK_TCK));
}

/* Replaces the buffer's contents with the pid_t of each entry of a directory like "self/task". */
int proc_list_ids(int proc, const char *path, struct buffer *ids);

/* Whether the calling thread may be under a seccomp filter, where merely trying an unusual system
 * call can kill the process. */
bool proc_may_be_filtered(int proc);

/* A way to read a process's memory. */
struct process_memory {
    pid_t tid;      /* a live thread of it; or 0 to read `fd` */
    int fd;         /* its /proc/PID/mem, or -1 */
    uint64_t shift; /* added to every address */
};

/* Copies without faulting. Returns how many bytes could be read. */
size_t process_read(struct process_memory memory, uint64_t address, void *bytes, size_t size);
