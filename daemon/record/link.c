#include "daemon/record/link.h"

#include "proto/chunk_bytes.h"

#include <errno.h>
#include <sys/socket.h>

static int send_all(int socket, const char *bytes, size_t size)
{
    while (size > 0) {
        const ssize_t sent = send(socket, bytes, size, MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR)
            return -EPIPE;
        bytes += MAXIMUM(sent, 0);
        size -= (size_t)MAXIMUM(sent, 0);
    }
    return 0;
}

int link_send(int socket, struct link_header *header, const struct buffer *body)
{
    header->size = (uint32_t)body->size;
    const int error = send_all(socket, (const char *)header, sizeof *header);
    return error < 0 ? error : send_all(socket, body->data, body->size);
}

static int receive_all(int socket, char *bytes, size_t size)
{
    while (size > 0) {
        const ssize_t got = recv(socket, bytes, size, MSG_WAITALL);
        if (got == 0 || (got < 0 && errno != EINTR))
            return -EPIPE;
        bytes += MAXIMUM(got, 0);
        size -= (size_t)MAXIMUM(got, 0);
    }
    return 0;
}

int link_receive(int socket, struct link_header *header, struct buffer *body)
{
    const int error = receive_all(socket, (char *)header, sizeof *header);
    if (error < 0)
        return error;
    header->why.text[sizeof header->why.text - 1] = header->notices[LINK_NOTICES_MAX - 1] = '\0';
    char *const room = header->size <= CHUNK_BYTES_MAX ? buffer_extend(body, header->size) : NULL;
    return room ? receive_all(socket, room, header->size) : -ENOMEM;
}
