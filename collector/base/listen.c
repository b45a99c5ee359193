/* Reads listening addresses and opens them. */
#include "collector/base/listen.h"

#include "collector/base/explain.h"
#include "collector/base/parse.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/un.h>

enum { LOCK_TRIES = 50, LOCK_PAUSE_US = 1000 };

/* Every view of one address, without breaking the aliasing rules. */
union any_address {
    struct sockaddr_storage storage;
    struct sockaddr plain;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    struct sockaddr_un local;
};

static int parse_unix(const char *path, struct listen_address *address, struct reason *why)
{
    union any_address any = {.storage.ss_family = AF_UNIX};
    if (parse_after_prefix(path, "@"))
        return explain(why, -EINVAL, "an abstract socket has no permissions; give a path");
    const int error = parse_path(path, any.local.sun_path, sizeof any.local.sun_path);
    if (error == -EINVAL)
        return explain(why, error, "unix: needs a path");
    if (error == -ERANGE)
        return explain(why, -ENAMETOOLONG, "a socket's full path can have at most %zu bytes: %s",
                       sizeof any.local.sun_path - 1, path);
    if (error)
        return explain_errno(why, error, "cannot find the current directory");
    *address = (struct listen_address){any.storage, sizeof any.local};
    return 0;
}

static int parse_host(char *host, uint16_t port, struct listen_address *address, struct reason *why)
{
    union any_address any = {0};
    const size_t length = strlen(host);
    if (length >= 2 && host[0] == '[' && host[length - 1] == ']') {
        host[length - 1] = '\0';
        any.v6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons(port)};
        if (inet_pton(AF_INET6, host + 1, &any.v6.sin6_addr) != 1)
            return explain(why, -EINVAL, "\"%s\" is not an IPv6 address", host + 1);
        *address = (struct listen_address){any.storage, sizeof any.v6};
        return 0;
    }
    any.v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port)};
    if (parse_is_word(host, "") || parse_is_word(host, "localhost"))
        any.v4.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    else if (inet_pton(AF_INET, host, &any.v4.sin_addr) != 1)
        return explain(why, -EINVAL,
                       "\"%s\" is not localhost, an IPv4 address or an IPv6 address in brackets "
                       "(names are not looked up)",
                       host);
    *address = (struct listen_address){any.storage, sizeof any.v4};
    return 0;
}

int listen_address_parse(const char *text, struct listen_address *address, struct reason *why)
{
    const char *path = parse_after_prefix(text, "unix:");
    if (path)
        return parse_unix(path, address, why);

    char host[LISTEN_TEXT_MAX];
    if (parse_text(text, host, sizeof host) < 0)
        return explain(why, -EINVAL, "the address is too long");
    char *colon = strrchr(host, ':');
    int64_t port;
    const int error = parse_integer(colon ? colon + 1 : host, 0, UINT16_MAX, &port);
    if (error == -ERANGE)
        return explain(why, error, "the port in \"%s\" is not from 0 to 65535", host);
    if (error)
        return explain(why, error, "\"%s\" is not PORT, HOST:PORT, [IPV6]:PORT or unix:PATH", host);
    *(colon ? colon : host) = '\0';
    return parse_host(host, (uint16_t)port, address, why);
}

const char *listen_address_path(const struct listen_address *address)
{
    if (address->socket.ss_family != AF_UNIX)
        return NULL;
    return (const char *)&address->socket + offsetof(struct sockaddr_un, sun_path);
}

void listen_address_format(const struct listen_address *address, char text[LISTEN_TEXT_MAX])
{
    const union any_address any = {address->socket};
    char host[INET6_ADDRSTRLEN];
    if (any.storage.ss_family == AF_UNIX)
        snprintf(text, LISTEN_TEXT_MAX, "unix:%s", any.local.sun_path);
    else if (any.storage.ss_family == AF_INET6)
        snprintf(text, LISTEN_TEXT_MAX, "[%s]:%u",
                 inet_ntop(AF_INET6, &any.v6.sin6_addr, host, sizeof host),
                 ntohs(any.v6.sin6_port));
    else
        snprintf(text, LISTEN_TEXT_MAX, "%s:%u",
                 inet_ntop(AF_INET, &any.v4.sin_addr, host, sizeof host), ntohs(any.v4.sin_port));
}

bool listen_address_is_local(const struct listen_address *address)
{
    const union any_address any = {address->socket};
    if (any.storage.ss_family == AF_INET)
        return ntohl(any.v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    if (any.storage.ss_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&any.v6.sin6_addr) ||
               (IN6_IS_ADDR_V4MAPPED(&any.v6.sin6_addr) &&
                any.v6.sin6_addr.s6_addr[12] == IN_LOOPBACKNET);
    return any.storage.ss_family == AF_UNIX;
}

/* A datagram socket is refused only when nothing is bound to the file. A stream socket there,
 * even one that does not listen yet, gives EPROTOTYPE instead. */
bool listen_address_is_bound(const struct listen_address *address)
{
    CLEANUP(close_fd) const int probe = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    return connect(probe, (const struct sockaddr *)&address->socket, address->size) == 0 ||
           (errno != ECONNREFUSED && errno != ENOENT);
}

/* Keeps two processes from both finding a socket dead, and the slower from removing the other's
 * new one. Anyone who can read the directory can hold its lock, so the wait is short. */
static int lock_directory_of(const char *path)
{
    char directory[LISTEN_TEXT_MAX];
    snprintf(directory, sizeof directory, "%.*s/", (int)(strrchr(path, '/') - path), path);
    const int fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    for (int i = 0; i < LOCK_TRIES && flock(fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK; i++)
        usleep(LOCK_PAUSE_US);
    return fd;
}

void listen_remove(const struct listen_address *address)
{
    const char *path = listen_address_path(address);
    if (!path || listen_address_is_bound(address))
        return;
    const int lock = lock_directory_of(path);
    struct stat status;
    if (lstat(path, &status) == 0 && S_ISSOCK(status.st_mode) && !listen_address_is_bound(address))
        unlink(path);
    close_fd(&lock);
}

static int bind_address(int fd, const struct listen_address *address)
{
    const struct sockaddr *plain = (const struct sockaddr *)&address->socket;
    const char *path = listen_address_path(address);
    if (!path) {
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
        return bind(fd, plain, address->size);
    }
    /* The file is born with the socket's mode, less the umask, so it is never open to others. */
    if (fchmod(fd, S_IRUSR | S_IWUSR) < 0)
        return -1;
    if (bind(fd, plain, address->size) < 0) {
        if (errno != EADDRINUSE)
            return -1;
        listen_remove(address);
        return bind(fd, plain, address->size);
    }
    return 0;
}

static int explain_failure(const struct listen_address *address, int error, struct reason *why)
{
    char text[LISTEN_TEXT_MAX];
    listen_address_format(address, text);
    const char *path = listen_address_path(address);
    struct stat status;
    if (error == -EADDRINUSE && path && lstat(path, &status) == 0 && !S_ISSOCK(status.st_mode))
        return explain(why, -EEXIST, "cannot listen on %s: it exists and is not a socket", text);
    return explain_errno(why, error, "cannot listen on %s", text);
}

int listen_bind(struct listen_address *address, struct reason *why)
{
    CLEANUP(close_fd)
    int fd = socket(address->socket.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind_address(fd, address) < 0)
        return explain_failure(address, -errno, why);
    if (!listen_address_path(address))
        getsockname(fd, (struct sockaddr *)&address->socket, &address->size);
    return take_fd(&fd);
}

int listen_begin(int fd, const struct listen_address *address, struct reason *why)
{
    if (fd < 0 || listen(fd, SOMAXCONN) == 0)
        return fd;
    const int error = explain_failure(address, -errno, why);
    close(fd);
    listen_remove(address);
    return error;
}

int listen_open(struct listen_address *address, struct reason *why)
{
    return listen_begin(listen_bind(address, why), address, why);
}

int listen_accept(int listener)
{
    return poll(&(struct pollfd){listener, POLLIN, 0}, 1, 0) == 0
               ? -1
               : accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
}
