#include "collector/gather/remote/joins.h"

#include "collector/base/access.h"
#include "collector/base/clock.h"
#include "collector/base/proc.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

enum {
    ACCEPTS_PER_TURN = JOINS_WAITING_MAX + 2, /* all that were waiting when it began */
    CLOSING_MAX = 256, /* while so many descriptors are being closed, no more are taken in */
    CLOSING_WAIT_NS = 20 * MILLISECOND_NS,
    CLOSING_PAUSE_NS = 200 * MICROSECOND_NS,
    CLOSER_STACK_BYTES = 256 << 10,
    RECEIVED_FDS_MAX = 253, /* the kernel's limit, so that it drops none on our thread */
};

#define SILENCE_NS_MAX (5 * SECOND_NS)

struct closing {
    size_t count;
    int fds[];
};

static _Atomic size_t closing_count;

static void *close_and_end(void *context)
{
    struct closing *const closing = context;
    for (size_t i = 0; i < closing->count; i++, closing_count--)
        close(closing->fds[i]);
    free(closing);
    return NULL;
}

/* Closing a stranger's descriptor can take for ever: it may be a lingering socket, or a file of
 * its own file system. So a thread is made for it, unless none can be had. */
static void close_elsewhere(const int *fds, size_t count)
{
    struct closing *const closing =
        count > 0 ? malloc(sizeof *closing + count * sizeof *fds) : NULL;
    if (!closing) {
        for (size_t i = 0; i < count; i++)
            close(fds[i]);
        return;
    }
    closing->count = count;
    memcpy(closing->fds, fds, count * sizeof *fds);
    closing_count += count;
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, CLOSER_STACK_BYTES);
    if (pthread_create(&thread, &attributes, close_and_end, closing) != 0)
        close_and_end(closing);
    pthread_attr_destroy(&attributes);
}

static bool await_closing(int64_t deadline_ns)
{
    while (closing_count >= CLOSING_MAX && monotonic_ns() < deadline_ns)
        nanosleep(&(struct timespec){.tv_nsec = CLOSING_PAUSE_NS}, NULL);
    return closing_count < CLOSING_MAX;
}

/* Descriptors that are still queued on a connection are closed with it. */
static void hang_up(const struct joins *joins, int connection)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    shutdown(connection, SHUT_RDWR);
    const char *const queued = proc_read(joins->proc, &text, "self/fdinfo/%d", connection) == 0
                                   ? proc_field(text.data, "scm_fds")
                                   : NULL;
    if (queued && *queued == '0')
        close(connection);
    else
        close_elsewhere(&connection, 1);
}

/* Only memory files have seals, so nothing here waits for a file system. With these, no page of the
 * mapping can be taken away. */
static struct shared_channel *map_channel(int fd)
{
    const int seals = fcntl(fd, F_GET_SEALS);
    struct statfs system;
    struct stat status;
    if (seals < 0) {
        close_elsewhere(&fd, 1);
        return NULL;
    }
    void *const shared =
        seals & F_SEAL_SHRINK && fstatfs(fd, &system) == 0 && system.f_type == TMPFS_MAGIC &&
                fstat(fd, &status) == 0 && status.st_size == sizeof(struct shared_channel)
            ? mmap(NULL, sizeof(struct shared_channel), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)
            : MAP_FAILED;
    close(fd);
    if (shared == MAP_FAILED)
        return NULL;
    madvise(shared, sizeof(struct shared_channel), MADV_NOHUGEPAGE);
    madvise(shared, sizeof(struct shared_channel), MADV_DONTDUMP);
    return shared;
}

/* Returns the descriptor if it is that very file in our own /proc, and otherwise -1. */
static int check_proc_file(const struct joins *joins, int fd, pid_t pid, const char *name)
{
    char path[48];
    struct statx given;
    struct stat real, proc;
    if (fd < 0)
        return -1;
    if (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_INO, &given) < 0 ||
        fstat(joins->proc, &proc) < 0 ||
        makedev(given.stx_dev_major, given.stx_dev_minor) != proc.st_dev) {
        close_elsewhere(&fd, 1);
        return -1;
    }
    (void)snprintf(path, sizeof path, "%d/%s", pid, name);
    if (access_stat(joins->proc, path, &real, 0) == 0 && real.st_ino == given.stx_ino)
        return fd;
    close(fd);
    return -1;
}

struct received {
    struct hello hello;
    int fds[RECEIVED_FDS_MAX];
    size_t fd_count;
};

/* Returns the size of the message, which may be more than was kept. */
static ssize_t receive(int connection, struct received *received)
{
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof received->fds)];
    } control;
    struct iovec data = {&received->hello, sizeof received->hello};
    struct msghdr message = {.msg_iov = &data,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    const ssize_t size = recvmsg(connection, &message, MSG_DONTWAIT | MSG_TRUNC | MSG_CMSG_CLOEXEC);
    if (size < 0)
        return -errno;
    const struct cmsghdr *const header = CMSG_FIRSTHDR(&message);
    if (header && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS) {
        received->fd_count = (header->cmsg_len - CMSG_LEN(0)) / sizeof(int);
        memcpy(received->fds, CMSG_DATA(header), received->fd_count * sizeof(int));
    }
    return size;
}

/* 0 if it cannot be told. A connection can outlive the process that made it, whose id may then be
 * given to another. */
static pid_t find_sender(const struct joins *joins, int connection, int64_t silent_ns,
                         const struct hello *hello)
{
    struct ucred peer = {0};
    getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    /* gVisor answers with the asker's own pid. */
    const pid_t pid = peer.pid == getpid() ? hello->pid : peer.pid;
    CLEANUP(buffer_free) struct buffer text = {0};
    if (silent_ns == 0 || proc_read(joins->proc, &text, "%d/stat", pid) < 0)
        return MAXIMUM(pid, 0);
    const int64_t started_ns = proc_ticks_ns(proc_stat_field(text.data, STAT_START_TIME));
    return clock_ns(CLOCK_BOOTTIME) - started_ns >= silent_ns ? pid : 0;
}

static bool admit(struct joins *joins, pid_t pid, struct received *received, ssize_t size,
                  struct join *join)
{
    const bool belongs = size > 0 && family_has_secret(&joins->key, received->hello.secret);
    joins->other_version |= belongs && received->hello.version != HELLO_VERSION;
    if (!belongs || size != sizeof received->hello || received->hello.version != HELLO_VERSION ||
        received->fd_count == 0 || received->fd_count > HELLO_FDS_MAX || pid == 0) {
        close_elsewhere(received->fds, received->fd_count);
        return false;
    }
    *join =
        (struct join){.pid = pid,
                      .hello = received->hello,
                      .shared = map_channel(received->fds[HELLO_CHANNEL]),
                      .maps = check_proc_file(joins, received->fds[HELLO_MAPS], pid, "maps"),
                      .memory = check_proc_file(joins, received->fds[HELLO_MEMORY], pid, "mem")};
    if (join->shared)
        return true;
    close_fd(&join->maps);
    close_fd(&join->memory);
    return false;
}

/* Returns false if it has sent nothing yet. */
static bool hear(struct joins *joins, int connection, int64_t silent_ns,
                 void (*take)(void *context, const struct join *join), void *context)
{
    struct received received = {.fds = {-1, -1, -1}};
    struct join join;
    const ssize_t size = receive(connection, &received);
    if (size == -EAGAIN)
        return false;
    const pid_t pid = find_sender(joins, connection, silent_ns, &received.hello);
    if (admit(joins, pid, &received, size, &join))
        take(context, &join);
    else
        joins->refused++;
    return true;
}

static void drop_silent(struct joins *joins, size_t index)
{
    epoll_ctl(joins->epoll_fd, EPOLL_CTL_DEL, joins->silent[index].fd, NULL);
    hang_up(joins, joins->silent[index].fd);
    memmove(&joins->silent[index], &joins->silent[index + 1],
            (--joins->silent_count - index) * sizeof joins->silent[0]);
}

/* Edge-triggered, since what cannot be taken in just now must wait for a later turn. */
static int watch(const struct joins *joins, int fd)
{
    struct epoll_event event = {.events = EPOLLIN | EPOLLET};
    return epoll_ctl(joins->epoll_fd, EPOLL_CTL_ADD, fd, &event) < 0 ? -errno : 0;
}

static void keep_silent(struct joins *joins, int connection)
{
    if (joins->silent_count == JOINS_SILENT_MAX) {
        drop_silent(joins, 0);
        joins->refused++;
    }
    watch(joins, connection);
    joins->silent[joins->silent_count].fd = connection;
    joins->silent[joins->silent_count++].since_ns = monotonic_ns();
}

static void hear_silent(struct joins *joins, void (*take)(void *context, const struct join *join),
                        void *context)
{
    for (size_t i = 0; i < joins->silent_count && closing_count < CLOSING_MAX;) {
        const int64_t silent_ns = monotonic_ns() - joins->silent[i].since_ns;
        if (hear(joins, joins->silent[i].fd, silent_ns, take, context) ||
            silent_ns > SILENCE_NS_MAX)
            drop_silent(joins, i);
        else
            i++;
    }
}

void joins_take(struct joins *joins, void (*take)(void *context, const struct join *join),
                void *context)
{
    const int64_t deadline_ns = monotonic_ns() + CLOSING_WAIT_NS;
    for (int i = 0; i < ACCEPTS_PER_TURN && await_closing(deadline_ns); i++) {
        const int connection = accept4(joins->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        /* A process sends each hello before it connects again. */
        hear_silent(joins, take, context);
        if (connection < 0)
            return;
        if (hear(joins, connection, 0, take, context))
            hang_up(joins, connection);
        else
            keep_silent(joins, connection);
    }
}

int joins_open(struct joins *joins, int epoll_fd)
{
    joins->epoll_fd = epoll_fd;
    return listen(joins->listener, JOINS_WAITING_MAX) < 0 ? -errno : watch(joins, joins->listener);
}

void joins_close(struct joins *joins)
{
    while (joins->silent_count > 0)
        drop_silent(joins, 0);
    close_fd(&joins->listener);
}
