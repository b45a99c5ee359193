#include "collector/capture/supervised/join.h"

#include "collector/base/raw_syscall.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

enum { BUSY_WAIT_NS = 250 * MILLISECOND_NS, BUSY_PAUSE_NS = 500 * MICROSECOND_NS };

#define CHANNEL_BYTES sizeof(struct shared_channel)

static void close_raw(const int *fd)
{
    if (*fd >= 0)
        RAW_SYSCALL(SYS_close, *fd);
}

/* Sealed, so that the gatherer cannot be made to fault. Growing a file past RLIMIT_FSIZE raises
 * SIGXFSZ, so the limit is lifted for a moment, if it can be. */
static int make_file(void)
{
    struct rlimit limit = {0};
    RAW_SYSCALL(SYS_prlimit64, 0, RLIMIT_FSIZE, NULL, &limit);
    if (limit.rlim_max < CHANNEL_BYTES)
        return -1;
    CLEANUP(close_raw)
    int fd = (int)RAW_SYSCALL(SYS_memfd_create, "pprofd", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    const struct rlimit lifted = {CHANNEL_BYTES, limit.rlim_max};
    const bool lifts = limit.rlim_cur < CHANNEL_BYTES;
    if (fd < 0 || (lifts && RAW_SYSCALL(SYS_prlimit64, 0, RLIMIT_FSIZE, &lifted, NULL) < 0))
        return -1;
    const bool made =
        RAW_SYSCALL(SYS_ftruncate, fd, CHANNEL_BYTES) == 0 &&
        RAW_SYSCALL(SYS_fcntl, fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0;
    if (lifts)
        RAW_SYSCALL(SYS_prlimit64, 0, RLIMIT_FSIZE, &limit, NULL);
    return made ? take_fd(&fd) : -1;
}

struct channel *join_make_channel(void *address, int *fd)
{
    *fd = make_file();
    const long channel =
        RAW_SYSCALL(CALL_MMAP, address, CHANNEL_BYTES, PROT_READ | PROT_WRITE,
                    MAP_NORESERVE | (*fd >= 0 ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS), *fd, 0);
    if (!raw_failed(channel) &&
        RAW_SYSCALL(SYS_madvise, channel, CHANNEL_BYTES, MADV_DONTFORK) == 0) {
        RAW_SYSCALL(SYS_madvise, channel, CHANNEL_BYTES, MADV_DONTDUMP);
        RAW_SYSCALL(SYS_madvise, channel, CHANNEL_BYTES, MADV_NOHUGEPAGE);
        return (struct channel *)channel;
    }
    if (!raw_failed(channel))
        RAW_SYSCALL(SYS_munmap, channel, CHANNEL_BYTES);
    close_raw(fd);
    *fd = -1;
    return NULL;
}

/* A burst of forks can fill the queue of a gatherer that is running. */
static int connect_soon(int socket, const struct family_key *key, const uint32_t *doorbell)
{
    struct sockaddr_un address;
    const socklen_t size = family_address(key, &address);
    const struct timespec pause = timespec_from_ns(BUSY_PAUSE_NS);
    const int64_t deadline_ns = monotonic_ns() + BUSY_WAIT_NS;
    long result;
    while ((result = RAW_SYSCALL(SYS_connect, socket, &address, size)) == -EAGAIN &&
           doorbell_is_attended(doorbell) && monotonic_ns() < deadline_ns)
        raw_sleep(&pause);
    return (int)result;
}

static int open_own(const char *path)
{
    return (int)RAW_SYSCALL(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
}

static int send_hello(int socket, struct hello *hello, int channel_fd)
{
    CLEANUP(close_raw) const int maps = open_own("/proc/self/maps");
    CLEANUP(close_raw) const int memory = maps >= 0 ? open_own("/proc/self/mem") : -1;
    const int fds[HELLO_FDS_MAX] = {channel_fd, maps, memory};
    const size_t size = (1 + (maps >= 0) + (memory >= 0)) * sizeof *fds;
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof fds)];
    } control = {.bytes = {0}};
    control.header.cmsg_len = CMSG_LEN(size);
    control.header.cmsg_level = SOL_SOCKET;
    control.header.cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(&control.header), fds, sizeof fds);
    struct iovec data = {hello, sizeof *hello};
    const struct msghdr message = {.msg_iov = &data,
                                   .msg_iovlen = 1,
                                   .msg_control = &control,
                                   .msg_controllen = CMSG_SPACE(size)};
    const long sent = RAW_SYSCALL(SYS_sendmsg, socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
    return (int)MINIMUM(sent, 0);
}

int join_supervisor(const struct family_key *key, const uint32_t *doorbell, int channel_fd,
                    struct hello hello)
{
    CLEANUP(close_raw) const int channel = channel_fd;
    if (channel < 0)
        return -ENOMEM;
    CLEANUP(close_raw)
    const int socket =
        (int)RAW_SYSCALL(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    const int error = socket < 0 ? socket : connect_soon(socket, key, doorbell);
    if (error < 0)
        return error;
    struct ucred peer = {0};
    socklen_t size = sizeof peer;
    if (RAW_SYSCALL(SYS_getsockopt, socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0 ||
        !family_trusts(key, peer.uid))
        return -EPERM;
    /* Where Yama allows only ancestors to, this lets the gatherer see where threads sleep. */
    RAW_SYSCALL(SYS_prctl, PR_SET_PTRACER, peer.pid);
    hello.version = HELLO_VERSION;
    hello.secret[0] = key->secret[0];
    hello.secret[1] = key->secret[1];
    return send_hello(socket, &hello, channel);
}

bool join_may_be_fatal(const struct family_key *key)
{
    return family_count_filters() > key->filters;
}
