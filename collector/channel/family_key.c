#include "collector/channel/family_key.h"

#include "collector/base/proc.h"
#include "collector/base/raw_syscall.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/random.h>

enum { KEY_WORDS = sizeof(struct family_key) / sizeof(uint64_t), STATUS_BYTES_MAX = 2048 };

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
    made.wants_peaks = 0;
    made.filters = family_count_filters();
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

uint64_t family_count_filters(void)
{
    if (RAW_SYSCALL(SYS_prctl, PR_GET_SECCOMP) <= 0)
        return 0;
    char status[STATUS_BYTES_MAX] = "";
    const long fd =
        RAW_SYSCALL(SYS_openat, AT_FDCWD, "/proc/thread-self/status", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return 1;
    RAW_SYSCALL(SYS_read, fd, status, sizeof status - 1);
    RAW_SYSCALL(SYS_close, fd);
    const char *const count = proc_field(status, "Seccomp_filters");
    return count ? strtoull(count, NULL, 10) : 1;
}

socklen_t family_address(const struct family_key *key, struct sockaddr_un *address)
{
    enum { DIGITS = 16 };
    *address = (struct sockaddr_un){AF_UNIX, "\0pprofd/"};
    char *end = address->sun_path + 1 + strlen(address->sun_path + 1);
    for (int i = DIGITS - 1; i >= 0; i--)
        *end++ = "0123456789abcdef"[key->name >> 4 * i & 0xf];
    return (socklen_t)(end - (char *)address);
}

bool family_trusts(const struct family_key *key, uid_t user)
{
    return user == 0 || user == key->founder_uid || user == (uid_t)RAW_SYSCALL(SYS_geteuid) ||
           user == (uid_t)RAW_SYSCALL(SYS_getuid);
}

static int make_socket(void)
{
    return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

int family_listen(struct family_key *key)
{
    struct sockaddr_un address;
    const socklen_t size = family_address(key, &address);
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
    const socklen_t size = family_address(key, &address);
    CLEANUP(close_fd) int fd = make_socket();
    struct ucred peer;
    socklen_t peer_size = sizeof peer;
    if (fd < 0 || connect(fd, (const struct sockaddr *)&address, size) < 0 ||
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &peer_size) < 0)
        return -errno;
    return family_trusts(key, peer.uid) ? take_fd(&fd) : -EPERM;
}
