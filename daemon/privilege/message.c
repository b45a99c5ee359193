#include "daemon/privilege/message.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

union control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

int message_send(int socket, const struct message *message)
{
    struct iovec parts[] = {{(void *)&message->header, sizeof message->header},
                            {message->bytes, message->size}};
    struct msghdr packet = {.msg_iov = parts, .msg_iovlen = COUNT_OF(parts)};
    union control control = {.bytes = {0}};
    if (message->fd >= 0) {
        control.header = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA(&control.header), &message->fd, sizeof(int));
        packet.msg_control = &control;
        packet.msg_controllen = sizeof control;
    }
    return TEMP_FAILURE_RETRY(sendmsg(socket, &packet, MSG_NOSIGNAL)) < 0 ? -errno : 0;
}

int message_receive(int socket, struct message *message)
{
    struct iovec parts[] = {{&message->header, sizeof message->header},
                            {message->bytes, message->size}};
    union control control;
    /* With no padding, in which a second descriptor would fit. */
    struct msghdr packet = {.msg_iov = parts,
                            .msg_iovlen = COUNT_OF(parts),
                            .msg_control = &control,
                            .msg_controllen = CMSG_LEN(sizeof(int))};
    message->fd = -1;
    const ssize_t got = TEMP_FAILURE_RETRY(recvmsg(socket, &packet, MSG_CMSG_CLOEXEC));
    if (got < (ssize_t)sizeof message->header)
        return -EPIPE;
    if (CMSG_FIRSTHDR(&packet))
        memcpy(&message->fd, CMSG_DATA(&control.header), sizeof(int));
    message->size = (size_t)got - sizeof message->header;
    return packet.msg_flags & MSG_CTRUNC && message->fd < 0 ? -EMFILE : 0;
}
