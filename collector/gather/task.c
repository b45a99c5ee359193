#include "collector/gather/task.h"

#include "collector/base/access.h"
#include "collector/base/raw_syscall.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

enum {
    LINE_BYTES_MAX = 256,
    PATH_BYTES_MAX = 64,
    TID_MAX = 1 << 22,
    /* The C library's: a mutex's word while it has waiters, and the bits of its kind. */
    MUTEX_CONTENDED = 2,
    MUTEX_TYPE_BITS = 3,
    MUTEX_ROBUST = 16,
    MUTEX_INHERITS_PRIORITY = 32,
    MUTEX_KIND_BITS = 0x3f3,
};

static const char *const syscall_names[] = {
#include "collector/gather/syscall_names.h"
};

static const char *path_of(struct task task, const char *file, char path[PATH_BYTES_MAX])
{
    if (task.pid == TASK_OWN_PROCESS)
        (void)snprintf(path, PATH_BYTES_MAX, "self/task/%d/%s", task.tid, file);
    else
        (void)snprintf(path, PATH_BYTES_MAX, "%d/task/%d/%s", task.pid, task.tid, file);
    return path;
}

static int read_file(struct task task, const char *file, struct buffer *text)
{
    char path[PATH_BYTES_MAX];
    return proc_read(task.proc, text, "%s", path_of(task, file, path));
}

/* Half the system calls of proc_read, for files that are read many times a second. */
static int read_line(struct task task, const char *file, char line[LINE_BYTES_MAX])
{
    CLEANUP(close_fd)
    const int fd = access_open(task.proc, path_of(task, file, line), O_RDONLY | O_CLOEXEC);
    /* Of these files, only that one checks its reader at every read. */
    const ssize_t size = fd < 0 ? -1
                         : strcmp(file, "syscall") == 0
                             ? access_read(fd, line, LINE_BYTES_MAX - 1, 0)
                             : read(fd, line, LINE_BYTES_MAX - 1);
    if (size < 0)
        return errno == ENOENT ? -ESRCH : errno == EPERM ? -EACCES : -errno;
    line[size] = '\0';
    return 0;
}

int task_read_wait(struct task task, struct task_wait *wait)
{
    char line[LINE_BYTES_MAX], *rest;
    const int error = read_line(task, "syscall", line);
    if (error < 0)
        return error;
    const long number = strtol(line, &rest, 10);
    if (rest == line) {
        *wait = (struct task_wait){.state = STATE_RUNNING};
        return 0;
    }
    struct task_wait found = {.state = (int)MAXIMUM(number, STATE_BLOCKED)};
    for (size_t i = 0; number >= 0 && i < SYSCALL_ARGUMENT_COUNT; i++)
        found.arguments[i] = strtoull(rest, &rest, 16);
    found.sp = strtoull(rest, &rest, 16);
    found.pc = strtoull(rest, &rest, 16);
    /* A main thread that has ended stays listed, with no registers. */
    if (found.sp == 0 && found.pc == 0 && number < 0)
        return -ESRCH;
    *wait = found;
    return 0;
}

int task_is_runnable(struct task task, struct buffer *text)
{
    const int error = read_file(task, "stat", text);
    if (error < 0)
        return error;
    const char *const name_end = strrchr(text->data, ')');
    if (!name_end || name_end[1] != ' ' || name_end[2] == 'Z' || name_end[2] == 'X')
        return -ESRCH;
    return name_end[2] == 'R';
}

int task_read_times(struct task task, struct task_times *times)
{
    char line[LINE_BYTES_MAX], *rest = line;
    const int error = read_line(task, "schedstat", line);
    if (error < 0)
        return error;
    times->cpu_ns = strtoll(rest, &rest, 10);
    times->queued_ns = strtoll(rest, &rest, 10);
    times->turns = strtoll(rest, &rest, 10);
    return 0;
}

int task_read_switches(struct task task, struct buffer *text, struct task_switches *switches)
{
    if (read_file(task, "status", text) < 0)
        return -ESRCH;
    const char *const voluntary = proc_field(text->data, "voluntary_ctxt_switches");
    const char *const preempted = proc_field(text->data, "nonvoluntary_ctxt_switches");
    if (!voluntary || !preempted)
        return -ENODATA;
    *switches = (struct task_switches){strtoll(voluntary, NULL, 10), strtoll(preempted, NULL, 10)};
    return 0;
}

int task_read_signals(struct task task, struct buffer *text, struct task_signals *signals)
{
    if (read_file(task, "status", text) < 0)
        return -ESRCH;
    const char *const pending = proc_field(text->data, "SigPnd");
    const char *const blocked = proc_field(text->data, "SigBlk");
    const char *const caught = proc_field(text->data, "SigCgt");
    const char *const ignored = proc_field(text->data, "SigIgn");
    if (!pending || !blocked || !caught)
        return -ENODATA;
    *signals = (struct task_signals){strtoull(pending, NULL, 16), strtoull(blocked, NULL, 16),
                                     strtoull(caught, NULL, 16),
                                     ignored ? strtoull(ignored, NULL, 16) : 0};
    return 0;
}

int task_read_name(struct task task, char name[THREAD_NAME_MAX])
{
    char line[LINE_BYTES_MAX];
    const int error = read_line(task, "comm", line);
    const size_t length = error == 0 ? strlen(line) : 0;
    if (length == 0)
        return error < 0 ? error : -ENODATA;
    memset(name, 0, THREAD_NAME_MAX);
    memcpy(name, line, MINIMUM(length, (size_t)THREAD_NAME_MAX) - 1);
    return 0;
}

uint64_t task_read_stat(struct task task, struct buffer *text, int field)
{
    return read_file(task, "stat", text) == 0 ? proc_stat_field(text->data, field) : 0;
}

pid_t task_read_inner_id(struct task task, struct buffer *text)
{
    const char *ids = read_file(task, "status", text) == 0 ? proc_field(text->data, "NSpid") : NULL;
    pid_t id = task.tid;
    for (char *end; ids && *ids != '\n' && *ids != '\0'; ids = end == ids ? NULL : end)
        id = (pid_t)strtol(ids, &end, 10);
    return id;
}

int task_list(struct task task, struct buffer *ids)
{
    char path[PATH_BYTES_MAX] = "self/task";
    if (task.pid != TASK_OWN_PROCESS)
        (void)snprintf(path, sizeof path, "%d/task", task.pid);
    return proc_list_ids(task.proc, path, ids);
}

/* The list is for robust mutexes. With 32-bit words, an adaptive one counts its spins there. */
static bool is_unlisted(const struct __pthread_mutex_s *mutex)
{
    static const __typeof__(mutex->__list) empty;
    const bool is_adaptive = (mutex->__kind & MUTEX_TYPE_BITS) == PTHREAD_MUTEX_ADAPTIVE_NP;
    return (is_adaptive && BY_WORD_SIZE(false, true)) ||
           memcmp(&mutex->__list, &empty, sizeof empty) == 0;
}

/* The allocator, stdio and condition variables wait on futexes too, so every field must fit. */
static pid_t owner_of(const struct __pthread_mutex_s *mutex, int command, uint32_t awaited)
{
    const bool inherits = command == FUTEX_LOCK_PI || command == FUTEX_LOCK_PI2;
    if (mutex->__kind & ~MUTEX_KIND_BITS || inherits != !!(mutex->__kind & MUTEX_INHERITS_PRIORITY))
        return 0;
    if (inherits || mutex->__kind & MUTEX_ROBUST)
        return mutex->__nusers > 0 && (inherits || awaited & FUTEX_WAITERS) &&
                       mutex->__owner == (mutex->__lock & FUTEX_TID_MASK)
                   ? mutex->__owner
                   : 0;
    const bool recursive = (mutex->__kind & MUTEX_TYPE_BITS) == PTHREAD_MUTEX_RECURSIVE;
    return awaited == MUTEX_CONTENDED && mutex->__lock == MUTEX_CONTENDED &&
                   recursive == (mutex->__count > 0) && mutex->__nusers > 0 &&
                   mutex->__nusers < TID_MAX && is_unlisted(mutex)
               ? mutex->__owner
               : 0;
}

struct mutex_wait task_find_mutex(struct process_memory memory, const struct task_wait *wait)
{
    const uint64_t address = wait->arguments[0];
    const int command = (int)wait->arguments[1] & FUTEX_CMD_MASK;
    struct __pthread_mutex_s mutex;
    if (syscall_widened(wait->state) != syscall_widened(SYS_futex) ||
        (command != FUTEX_WAIT && command != FUTEX_WAIT_BITSET && command != FUTEX_LOCK_PI &&
         command != FUTEX_LOCK_PI2) ||
        process_read(memory, address, &mutex, sizeof mutex) != sizeof mutex)
        return (struct mutex_wait){0};
    const pid_t owner = owner_of(&mutex, command, (uint32_t)wait->arguments[2]);
    return owner > 0 && owner < TID_MAX ? (struct mutex_wait){address, owner}
                                        : (struct mutex_wait){0};
}

void task_state_label(int state, char text[STATE_TEXT_MAX])
{
    if (state >= 0 && (size_t)state < COUNT_OF(syscall_names) && syscall_names[state])
        (void)snprintf(text, STATE_TEXT_MAX, "state=blocked in %.24s\n", syscall_names[state]);
    else if (state >= 0)
        (void)snprintf(text, STATE_TEXT_MAX, "state=blocked in system call %d\n", state);
    else
        (void)snprintf(text, STATE_TEXT_MAX, "state=%s\n",
                       state == STATE_RUNNING    ? "running"
                       : state == STATE_RUNNABLE ? "runnable"
                                                 : "blocked");
}
