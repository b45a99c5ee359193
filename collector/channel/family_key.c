#include "collector/channel/family_key.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>

enum { KEY_WORDS = sizeof(struct family_key) / sizeof(uint64_t) };

static uint64_t hash_text(const char *text)
{
    return text ? hash_bytes(text, strlen(text)) : 0;
}

int family_key_create(struct family_key *key, const char *listen_text)
{
    struct family_key made;
    if (getrandom(&made, sizeof made, 0) != sizeof made)
        return -errno;
    made.founder_uid = geteuid();
    made.founder_pid = (uint64_t)getpid();
    made.network = 0;
    made.listen_hash = hash_text(listen_text);
    *key = made;
    return 0;
}

bool family_key_parse(const char *text, const char *listen_text, struct family_key *key)
{
    uint64_t words[KEY_WORDS];
    for (size_t i = 0; i < KEY_WORDS; i++) {
        char *end;
        words[i] = strtoull(text, &end, 16);
        if (end == text || *end != (i + 1 < KEY_WORDS ? '-' : '\0'))
            return false;
        text = end + 1;
    }
    struct family_key parsed;
    memcpy(&parsed, words, sizeof parsed);
    if (parsed.listen_hash != hash_text(listen_text))
        return false;
    *key = parsed;
    return true;
}

void family_key_format(const struct family_key *key, char text[FAMILY_TEXT_MAX])
{
    uint64_t words[KEY_WORDS];
    memcpy(words, key, sizeof words);
    for (size_t i = 0, length = 0; i < KEY_WORDS; i++)
        length += (size_t)snprintf(text + length, FAMILY_TEXT_MAX - length, "%s%016" PRIx64,
                                   i > 0 ? "-" : "", words[i]);
}

static socklen_t make_address(const struct family_key *key, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    const int length = snprintf(address->sun_path + 1, sizeof address->sun_path - 1,
                                "pprofd/%016" PRIx64, key->name);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

static int make_socket(void)
{
    return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

int family_listen(struct family_key *key)
{
    struct sockaddr_un address;
    const socklen_t size = make_address(key, &address);
    CLEANUP(close_fd) int fd = make_socket();
    uint64_t network = 0;
    getsockopt(fd, SOL_SOCKET, SO_NETNS_COOKIE, &network, &(socklen_t){sizeof network});
    if (fd >= 0 && key->network != 0 && network != key->network)
        return -ENETUNREACH;
    key->network = fd >= 0 ? network : key->network;
    if (fd < 0 || bind(fd, (const struct sockaddr *)&address, size) < 0 ||
        listen(fd, SOMAXCONN) < 0)
        return -errno;
    return take_fd(&fd);
}

int family_connect(const struct family_key *key)
{
    struct sockaddr_un address;
    const socklen_t size = make_address(key, &address);
    CLEANUP(close_fd) int fd = make_socket();
    struct ucred peer;
    socklen_t peer_size = sizeof peer;
    if (fd < 0 || connect(fd, (const struct sockaddr *)&address, size) < 0 ||
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &peer_size) < 0)
        return -errno;
    /* Once a leader has died, anyone could take its name. */
    const bool trusted = peer.uid == 0 || peer.uid == geteuid() || peer.uid == getuid() ||
                         peer.uid == key->founder_uid;
    return trusted ? take_fd(&fd) : -EPERM;
}
