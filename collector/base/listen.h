/* The address that a server listens on. Nothing here allocates or asks DNS. */
#pragma once

#include "collector/base/common.h"

#include <sys/socket.h>

enum { LISTEN_TEXT_MAX = 160 };

struct listen_address {
    struct sockaddr_storage socket;
    socklen_t size;
};

/* HOST:PORT, [::1]:PORT, PORT, :PORT or unix:PATH. A relative path is made absolute. */
int listen_address_parse(const char *text, struct listen_address *address, struct reason *why);
/* The form that listen_address_parse reads back. */
void listen_address_format(const struct listen_address *address, char text[LISTEN_TEXT_MAX]);
/* Whether only this machine can connect: loopback or a Unix socket. */
bool listen_address_is_local(const struct listen_address *address);

/* A listening, non-blocking, close-on-exec socket. A Unix socket is for its owner only, without
 * touching the umask, and replaces a dead socket but nothing else. For port 0, `address` is
 * updated to the port that the kernel chose. */
int listen_open(struct listen_address *address, struct reason *why);
/* Its two steps. No client can connect before the second, which takes the first's result, even a
 * failure, and returns it, or closes the socket and fails. */
int listen_bind(struct listen_address *address, struct reason *why);
int listen_begin(int fd, const struct listen_address *address, struct reason *why);
/* As accept4, for a non-blocking connection. It asks first whether there is one, since the kernel
 * builds a whole socket before it looks. */
int listen_accept(int listener);
/* Removes a Unix socket's file if nothing listens there any more. */
void listen_remove(const struct listen_address *address);
/* The path of a Unix socket, or null for any other address. */
const char *listen_address_path(const struct listen_address *address);
/* Whether a socket is bound to the file. Its server sees no connection. */
bool listen_address_is_bound(const struct listen_address *address);
