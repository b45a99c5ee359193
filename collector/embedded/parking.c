#include "collector/embedded/parking.h"

#include "collector/base/raw_syscall.h"
#include "collector/embedded/agent.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/un.h>

enum { BATCH_FDS = 250, HIGHEST_FD = 8192 };

/* Each batch carries the family's secret, so that only our own descriptors are ever taken in. */
struct batch {
    uint64_t secret[COUNT_OF((struct family_key){0}.secret)];
    struct iovec data;
    struct msghdr header;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(BATCH_FDS * sizeof(int))];
};

static struct cmsghdr *prepare(struct batch *batch, int count)
{
    *batch = (struct batch){.data = {batch->secret, sizeof batch->secret},
                            .header = {.msg_iov = &batch->data,
                                       .msg_iovlen = 1,
                                       .msg_control = batch->control,
                                       .msg_controllen = CMSG_SPACE(count * sizeof(int))}};
    return (struct cmsghdr *)batch->control;
}

/* The kernel chooses its address. With a peer, it accepts datagrams from that socket alone; it is
 * connected before it has an address, so that nothing else can come first. */
static int open_socket(struct parking_socket *opened, const struct parking_socket *peer)
{
    opened->address = (struct sockaddr_un){.sun_family = AF_UNIX};
    opened->address_size = sizeof opened->address;
    struct sockaddr *const address = (struct sockaddr *)&opened->address;
    CLEANUP(close_fd) int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 ||
        (peer && connect(fd, (const struct sockaddr *)&peer->address, peer->address_size) < 0) ||
        bind(fd, address, sizeof address->sa_family) < 0 ||
        getsockname(fd, address, &opened->address_size) < 0)
        return -errno;
    opened->fd = take_fd(&fd);
    return 0;
}

void parking_prepare(struct parking *parking)
{
    if (parking->sender.fd >= 0)
        close(take_fd(&parking->sender.fd));
    open_socket(&parking->sender, NULL);
}

int parking_open(struct parking *parking)
{
    const int error = open_socket(&parking->holder, &parking->sender);
    if (error < 0)
        parking->holder.address_size = 0;
    parking->state = PARKING_WANTED;
    return error;
}

static bool decide(struct parking *parking, int state)
{
    return atomic_compare_exchange_strong(&parking->state, &(int){PARKING_WANTED}, state);
}

bool parking_settle(struct parking *parking)
{
    return !decide(parking, PARKING_UNUSED);
}

void parking_close(struct parking *parking)
{
    close_fd(&parking->holder.fd);
    parking->holder.fd = -1;
    parking->state = PARKING_UNUSED;
}

void parking_forget(struct parking *parking)
{
    parking->holder.fd = parking->sender.fd = -1;
    parking->state = PARKING_UNUSED;
}

bool parking_is_in_use(const struct parking *parking)
{
    return parking->state == PARKING_IN_USE;
}

static bool send_all(struct parking *parking)
{
    CLEANUP(close_fd) const int sender = take_fd(&parking->sender.fd);
    /* Once the host has given up, anyone may take the holder's address. */
    const struct parking_socket *const holder = &parking->holder;
    if (connect(sender, (const struct sockaddr *)&holder->address, holder->address_size) < 0 ||
        parking->state != PARKING_WANTED)
        return false;
    parking->count = 0;
    for (int fd = 0; fd < HIGHEST_FD; fd++) {
        if (fd == sender || fcntl(fd, F_GETFD) < 0)
            continue;
        if (parking->count == PARKED_FDS_MAX)
            return false;
        parking->numbers[parking->count++] = fd;
    }
    for (int first = 0; first < parking->count; first += BATCH_FDS) {
        const int count = MINIMUM(parking->count - first, (int)BATCH_FDS);
        struct batch batch;
        struct cmsghdr *const control = prepare(&batch, count);
        *control = (struct cmsghdr){.cmsg_len = CMSG_LEN(count * sizeof(int)),
                                    .cmsg_level = SOL_SOCKET,
                                    .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA(control), parking->numbers + first, count * sizeof(int));
        memcpy(batch.secret, parking->agent->key.secret, sizeof batch.secret);
        if (sendmsg(sender, &batch.header, MSG_NOSIGNAL) < 0)
            return false;
    }
    return true;
}

/* The host's call matters more than the profiler, so the threads go even if the descriptors cannot
 * be saved; parking_unpark then fails. */
bool parking_park(struct parking *parking)
{
    struct server *const server = &parking->agent->server;
    const bool leads = parking->agent->role == ROLE_LEADER;
    if (leads && !server_try_pause(server))
        return false;
    if (!send_all(parking))
        parking->count = -1;
    if (decide(parking, PARKING_IN_USE))
        return true;
    if (leads && server_resume(server) < 0)
        agent_say(parking->agent, "no longer serving profiles: cannot start the web thread again");
    return false;
}

/* In an empty table, the descriptors arrive as 0, 1, 2 and so on. */
static int receive_all(struct parking *parking, int socket)
{
    for (int first = 0; first < parking->count; first += BATCH_FDS) {
        const int count = MINIMUM(parking->count - first, (int)BATCH_FDS);
        struct batch batch;
        const struct cmsghdr *const control = prepare(&batch, count);
        if (recvmsg(socket, &batch.header, MSG_CMSG_CLOEXEC) < 0)
            return -errno;
        if (memcmp(batch.secret, parking->agent->key.secret, sizeof batch.secret) != 0 ||
            control->cmsg_len != CMSG_LEN(count * sizeof(int)))
            return -EPROTO;
    }
    return 0;
}

int parking_unpark(struct parking *parking)
{
    const int held = parking->holder.fd;
    if (parking->count < 0 ||
        RAW_SYSCALL(SYS_close_range, held + 1, INT_MAX, CLOSE_RANGE_UNSHARE) < 0)
        return -EMFILE;
    if (held > 0)
        RAW_SYSCALL(SYS_close_range, 0, held - 1);
    const int socket = fcntl(held, F_DUPFD_CLOEXEC, parking->count);
    close(held);
    const int error = receive_all(parking, socket);
    close(socket);
    if (error < 0)
        return error;
    for (int i = parking->count - 1; i >= 0 && parking->numbers[i] != i; i--) {
        if (dup3(i, parking->numbers[i], O_CLOEXEC) < 0)
            return -errno;
        close(i);
    }
    return parking->agent->role == ROLE_LEADER ? server_resume(&parking->agent->server) : 0;
}
