#include "collector/gather/remote/joins.h"

#include "collector/base/access.h"
#include "collector/base/clock.h"
#include "collector/base/listen.h"
#include "collector/base/proc.h"
#include "collector/gather/remote/closer.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

enum {
    ACCEPTS_PER_TURN = JOINS_WAITING_MAX + 2, /* all that were waiting when it began */
    CLOSING_WAIT_NS = 20 * MILLISECOND_NS,
    CLOSING_PAUSE_NS = 200 * MICROSECOND_NS,
    RECEIVED_FDS_MAX = 253, /* the kernel's limit, so that it drops none on our thread */
};

#define SILENCE_NS_MAX (5 * SECOND_NS)

static bool await_closing(int64_t deadline_ns)
{
    while (closer_is_busy() && monotonic_ns() < deadline_ns)
        nanosleep(&(struct timespec){.tv_nsec = CLOSING_PAUSE_NS}, NULL);
    return !closer_is_busy();
}

/* Descriptors that are still queued on a connection are closed with it. */
static void hang_up(const struct joins *joins, const struct caller *caller)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    shutdown(caller->fd, SHUT_RDWR);
    const char *const queued = proc_read(joins->proc, &text, "self/fdinfo/%d", caller->fd) == 0
                                   ? proc_field(text.data, "scm_fds")
                                   : NULL;
    if (queued && *queued == '0')
        close(caller->fd);
    else
        closer_close(caller->peer.uid, &caller->fd, 1);
}

/* Only memory files have seals, so nothing here waits for a file system. With these, no page of the
 * mapping can be taken away. */
static struct shared_channel *map_channel(uid_t user, int fd)
{
    const int seals = fcntl(fd, F_GET_SEALS);
    struct statfs system;
    struct stat status;
    if (seals < 0) {
        closer_close(user, &fd, 1);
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
static int check_proc_file(const struct joins *joins, uid_t user, int fd, pid_t pid,
                           const char *name)
{
    char path[48];
    struct statx given;
    struct stat real, proc;
    if (fd < 0)
        return -1;
    if (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_INO, &given) < 0 ||
        fstat(joins->proc, &proc) < 0 ||
        makedev(given.stx_dev_major, given.stx_dev_minor) != proc.st_dev) {
        closer_close(user, &fd, 1);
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
static pid_t find_sender(const struct joins *joins, const struct caller *caller)
{
    const int64_t silent_ns =
        caller->silent_since_ns ? monotonic_ns() - caller->silent_since_ns : 0;
    const pid_t pid = caller->peer.pid;
    CLEANUP(buffer_free) struct buffer text = {0};
    if (silent_ns == 0 || proc_read(joins->proc, &text, "%d/stat", pid) < 0)
        return MAXIMUM(pid, 0);
    const int64_t started_ns = proc_ticks_ns(proc_stat_field(text.data, STAT_START_TIME));
    return clock_ns(CLOCK_BOOTTIME) - started_ns >= silent_ns ? pid : 0;
}

static bool admit(struct joins *joins, uid_t user, pid_t pid, struct received *received,
                  ssize_t size, struct join *join)
{
    const bool belongs = size > 0 && family_has_secret(&joins->key, received->hello.secret);
    joins->other_version |= belongs && received->hello.version != HELLO_VERSION;
    if (!belongs || size != sizeof received->hello || received->hello.version != HELLO_VERSION ||
        received->fd_count == 0 || received->fd_count > HELLO_FDS_MAX || pid == 0) {
        closer_close(user, received->fds, received->fd_count);
        return false;
    }
    *join = (struct join){
        .pid = pid,
        .user = user,
        .hello = received->hello,
        .shared = map_channel(user, received->fds[HELLO_CHANNEL]),
        .maps = check_proc_file(joins, user, received->fds[HELLO_MAPS], pid, "maps"),
        .memory = check_proc_file(joins, user, received->fds[HELLO_MEMORY], pid, "mem")};
    if (join->shared)
        return true;
    close_fd(&join->maps);
    close_fd(&join->memory);
    return false;
}

enum greeting { GREETING_NONE_YET, GREETING_REFUSED, GREETING_OF_FAMILY };

/* Peeking takes in no descriptors, so a stranger's never become ours. */
static enum greeting peek(const struct joins *joins, const struct caller *caller)
{
    struct hello hello = {0};
    if (recv(caller->fd, &hello, sizeof hello, MSG_PEEK | MSG_DONTWAIT) < 0 && errno == EAGAIN)
        return GREETING_NONE_YET;
    return family_has_secret(&joins->key, hello.secret) && !closer_is_stuck_on(caller->peer.uid)
               ? GREETING_OF_FAMILY
               : GREETING_REFUSED;
}

struct taker {
    void (*take)(void *context, const struct join *join);
    void *context;
};

static bool take_hello(struct joins *joins, const struct caller *caller, struct taker taker)
{
    struct received received = {.fds = {-1, -1, -1}};
    struct join join;
    const ssize_t size = receive(caller->fd, &received);
    const pid_t pid = find_sender(joins, caller);
    if (!admit(joins, caller->peer.uid, pid, &received, size, &join))
        return false;
    taker.take(taker.context, &join);
    return true;
}

static void drop_silent(struct joins *joins, size_t index)
{
    epoll_ctl(joins->epoll_fd, EPOLL_CTL_DEL, joins->silent[index].fd, NULL);
    hang_up(joins, &joins->silent[index]);
    memmove(&joins->silent[index], &joins->silent[index + 1],
            (--joins->silent_count - index) * sizeof joins->silent[0]);
}

/* Edge-triggered, since what cannot be taken in just now must wait for a later turn. */
static int watch(const struct joins *joins, int fd)
{
    struct epoll_event event = {.events = EPOLLIN | EPOLLET};
    return epoll_ctl(joins->epoll_fd, EPOLL_CTL_ADD, fd, &event) < 0 ? -errno : 0;
}

/* The oldest of the newcomer's own user, if there is one, so that a flood displaces only itself. */
static size_t choose_to_drop(const struct joins *joins, uid_t newcomer)
{
    for (size_t i = 0; i < joins->silent_count; i++)
        if (joins->silent[i].peer.uid == newcomer)
            return i;
    return 0;
}

static void keep_silent(struct joins *joins, struct caller caller)
{
    if (joins->silent_count == JOINS_SILENT_MAX) {
        drop_silent(joins, choose_to_drop(joins, caller.peer.uid));
        joins->refused++;
    }
    watch(joins, caller.fd);
    caller.silent_since_ns = monotonic_ns();
    joins->silent[joins->silent_count++] = caller;
}

static void hear_silent(struct joins *joins, struct taker taker)
{
    for (size_t i = 0; i < joins->silent_count && !closer_is_busy();) {
        const struct caller *const caller = &joins->silent[i];
        const enum greeting greeting = peek(joins, caller);
        if (greeting == GREETING_NONE_YET &&
            monotonic_ns() - caller->silent_since_ns <= SILENCE_NS_MAX) {
            i++;
            continue;
        }
        joins->refused += greeting != GREETING_OF_FAMILY || !take_hello(joins, caller, taker);
        drop_silent(joins, i);
    }
}

static void hear_new(struct joins *joins, struct caller caller, struct taker taker)
{
    getsockopt(caller.fd, SOL_SOCKET, SO_PEERCRED, &caller.peer, &(socklen_t){sizeof caller.peer});
    const enum greeting greeting = peek(joins, &caller);
    if (greeting == GREETING_NONE_YET) {
        keep_silent(joins, caller);
        return;
    }
    /* A process sends each hello before it connects again. */
    if (greeting == GREETING_OF_FAMILY)
        hear_silent(joins, taker);
    joins->refused += greeting != GREETING_OF_FAMILY || !take_hello(joins, &caller, taker);
    hang_up(joins, &caller);
}

void joins_take(struct joins *joins, void (*take)(void *context, const struct join *join),
                void *context)
{
    const struct taker taker = {take, context};
    const int64_t deadline_ns = monotonic_ns() + CLOSING_WAIT_NS;
    for (int i = 0; i < ACCEPTS_PER_TURN && await_closing(deadline_ns); i++) {
        const int connection = listen_accept(joins->listener);
        if (connection < 0)
            break;
        hear_new(joins, (struct caller){.fd = connection}, taker);
    }
    hear_silent(joins, taker);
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
    /* Connections that were never accepted may hold descriptors too. */
    if (joins->listener >= 0)
        closer_close(0, &joins->listener, 1);
}
