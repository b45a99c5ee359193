#include "daemon/disk/ending.h"

#include "collector/base/clock.h"
#include "collector/base/proc.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum { EXIT_SIGNAL_BASE = 128, UNKNOWN_STATUS = -1, FLAG_EXITING = 0x4 };
#define COUNT_INTERVAL_NS (2 * SECOND_NS)
#define WHOLE_SYSTEM_COUNTER "/proc/vmstat"

/* The kernel's struct pidfd_info, which older headers lack. */
struct process_info {
    uint64_t mask;
    uint64_t cgroup;
    uint32_t ids[11];
    int32_t status;
};

#define GET_PROCESS_INFO _IOWR(0xff, 11, struct process_info)
enum { INFO_HAS_STATUS = 1 << 3 };

/* -1 if the file has no such count. */
static int64_t read_oom_kills(const char *path)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    CLEANUP(close_fd) const int fd = open(path, O_RDONLY | O_CLOEXEC);
    const char *const line =
        proc_read_again(fd, &text) == 0 ? strstr(text.data, "\noom_kill ") : NULL;
    return line ? strtoll(line + strlen("\noom_kill "), NULL, 10) : -1;
}

/* False once the process is ending, when its cgroup can no longer be told. */
static bool find_counter(const struct ending_watch *watch, char path[PATH_MAX])
{
    CLEANUP(buffer_free) struct buffer text = {0};
    if (proc_read(watch->directory, &text, "cgroup") < 0)
        return false;
    const char *const first_version = strstr(text.data, ":memory:");
    const char *const marker = first_version ? first_version : strstr(text.data, "0::");
    const char *const group = marker ? strchrnul(marker, '/') : "";
    (void)snprintf(path, PATH_MAX,
                   first_version ? "/sys/fs/cgroup/memory%.*s/memory.oom_control"
                                 : "/sys/fs/cgroup%.*s/memory.events",
                   (int)strcspn(group, "\n"), group);
    return proc_read(watch->directory, &text, "stat") == 0 &&
           !(proc_stat_field(text.data, STAT_FLAGS) & FLAG_EXITING);
}

static void count_oom_kills(struct oom_kills *kills, const char *path, bool is_first)
{
    const int64_t count = read_oom_kills(path);
    *kills = (struct oom_kills){.last = count, .earlier = is_first ? count : kills->last};
}

static bool oom_killer_struck(const struct ending_watch *watch)
{
    const int64_t in_cgroup = read_oom_kills(watch->counter);
    if (in_cgroup >= 0 && watch->in_cgroup.earlier >= 0)
        return in_cgroup > watch->in_cgroup.earlier;
    return watch->in_system.earlier >= 0 &&
           read_oom_kills(WHOLE_SYSTEM_COUNTER) > watch->in_system.earlier;
}

void ending_watch_refresh(struct ending_watch *watch)
{
    char path[PATH_MAX];
    const int64_t now_ns = monotonic_ns();
    if (!find_counter(watch, path))
        return;
    const bool moved = strcmp(path, watch->counter) != 0;
    if (!moved && now_ns - watch->counted_ns < COUNT_INTERVAL_NS)
        return;
    strcpy(watch->counter, path);
    watch->counted_ns = now_ns;
    count_oom_kills(&watch->in_cgroup, path, moved);
    count_oom_kills(&watch->in_system, WHOLE_SYSTEM_COUNTER, moved);
}

static int64_t read_identity(const struct ending_watch *watch, pid_t pid)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    if (proc_read(watch->directory, &text, "stat") < 0)
        return 0;
    const uint64_t start = proc_stat_field(text.data, STAT_START_TIME);
    return (int64_t)hash_word(hash_word(start + proc_boot_number()) + (uint64_t)pid);
}

void ending_watch_open(struct ending_watch *watch, pid_t pid)
{
    char path[32];
    (void)snprintf(path, sizeof path, "/proc/%d", pid);
    *watch = (struct ending_watch){.pidfd = (int)syscall(SYS_pidfd_open, pid, 0),
                                   .directory = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC),
                                   .in_cgroup = {-1, -1},
                                   .in_system = {-1, -1}};
    watch->identity = read_identity(watch, pid);
    ending_watch_refresh(watch);
}

/* To a reader who may not trace it, /proc shows a status of 0, and no wait channel either. */
static int read_status(const struct ending_watch *watch)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    if (proc_read(watch->directory, &text, "stat") == 0) {
        const uint64_t status = proc_stat_field(text.data, STAT_EXIT_STATUS);
        if (status != 0 || proc_stat_field(text.data, STAT_WAIT_CHANNEL) != 0)
            return (int)status;
    }
    struct process_info info = {.mask = INFO_HAS_STATUS};
    return ioctl(watch->pidfd, GET_PROCESS_INFO, &info) == 0 && info.mask & INFO_HAS_STATUS
               ? info.status
               : UNKNOWN_STATUS;
}

enum run_ending ending_watch_read(const struct ending_watch *watch, int *code)
{
    *code = 0;
    if (watch->pidfd < 0)
        return RUN_ENDED;
    if (poll(&(struct pollfd){.fd = watch->pidfd, .events = POLLIN}, 1, 0) != 1)
        return RUN_GOING_ON;
    const int status = read_status(watch);
    if (status == UNKNOWN_STATUS)
        return RUN_ENDED;
    *code = WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status);
    /* A shell passes on the end of the program that it ran as a status. */
    const bool was_killed = *code == (WIFSIGNALED(status) ? SIGKILL : EXIT_SIGNAL_BASE + SIGKILL);
    if (was_killed && oom_killer_struck(watch))
        return RUN_OUT_OF_MEMORY;
    return WIFSIGNALED(status) ? RUN_SIGNALLED : RUN_EXITED;
}

void ending_watch_close(struct ending_watch *watch)
{
    close_fd(&watch->pidfd);
    close_fd(&watch->directory);
    watch->pidfd = watch->directory = -1;
}
