#include "collector/base/say.h"

#include "collector/base/common.h"
#include "collector/base/raw_syscall.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <time.h>

#define SIGNAL_BIT(number) (UINT64_C(1) << ((number)-1))

static struct {
    bool known;
    dev_t device;
    ino_t inode;
    long access;
} standard_error;

static bool read_status(int fd, raw_stat *status)
{
    return RAW_SYSCALL(CALL_FSTATAT, fd, "", status, AT_EMPTY_PATH) == 0;
}

static long access_mode(int fd)
{
    return RAW_SYSCALL(SYS_fcntl, fd, F_GETFL) & O_ACCMODE;
}

void say_remember_stderr(void)
{
    raw_stat status = {0};
    /* A descriptor that closes on exec was not inherited: the process has opened it itself. */
    standard_error.known =
        RAW_SYSCALL(SYS_fcntl, STDERR_FILENO, F_GETFD) == 0 && read_status(STDERR_FILENO, &status);
    standard_error.device = status.st_dev;
    standard_error.inode = status.st_ino;
    standard_error.access = access_mode(STDERR_FILENO);
}

static bool is_standard_error(int fd)
{
    raw_stat status = {0};
    return standard_error.known && read_status(fd, &status) &&
           status.st_dev == standard_error.device && status.st_ino == standard_error.inode &&
           access_mode(fd) == standard_error.access;
}

static bool has_room(int fd)
{
    struct pollfd room = {.fd = fd, .events = POLLOUT};
    return RAW_SYSCALL(SYS_ppoll, &room, 1, &(struct timespec){0}) == 1 && room.revents == POLLOUT;
}

void say(int fd, const char *text)
{
    static const char prefix[] = "pprofd: ";
    const struct iovec parts[] = {
        {(void *)prefix, strlen(prefix)}, {(void *)text, strlen(text)}, {"\n", 1}};
    /* What a write raises on a broken pipe, past RLIMIT_FSIZE, and from the background. */
    const uint64_t raisable = SIGNAL_BIT(SIGPIPE) | SIGNAL_BIT(SIGXFSZ) | SIGNAL_BIT(SIGTTOU);
    uint64_t mask = 0, pending = 0;
    RAW_SYSCALL(SYS_rt_sigprocmask, SIG_BLOCK, &raisable, &mask, sizeof mask);
    RAW_SYSCALL(SYS_rt_sigpending, &pending, sizeof pending);
    const long result =
        has_room(fd) && is_standard_error(fd) ? RAW_SYSCALL(SYS_writev, fd, parts, 3) : 0;
    const uint64_t raised = result == -EPIPE   ? SIGNAL_BIT(SIGPIPE)
                            : result == -EFBIG ? SIGNAL_BIT(SIGXFSZ)
                                               : 0;
    if (raised & ~pending)
        RAW_SYSCALL(SYS_rt_sigtimedwait, &raised, NULL, &(struct timespec){0}, sizeof raised);
    RAW_SYSCALL(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof mask);
}
