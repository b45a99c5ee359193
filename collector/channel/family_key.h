/* What makes processes one family. A forked child has it in memory, and an executed one finds it
 * in PPROFD_FAMILY. The leader listens on an abstract Unix socket, which needs no file system, is
 * free again the moment that it dies, and can be bound by only one of its survivors. */
#pragma once

#include "collector/base/common.h"

#include <sys/socket.h>
#include <sys/un.h>

#define FAMILY_VARIABLE "PPROFD_FAMILY"
/* Holds the key of a supervised family, made with no address. Its gatherer is a pprofd process. */
#define SUPERVISOR_VARIABLE "PPROFD_SUPERVISOR"

struct family_key {
    uint64_t name;      /* of the socket, which anyone can see */
    uint64_t secret[2]; /* what a member shows to join */
    uint64_t founder_uid;
    uint64_t founder_pid;
    uint64_t listen_hash; /* a child that was given another address founds its own family */
    uint64_t network;     /* the namespace that the port is in; 0 until it is known */
    uint64_t filters;     /* how many seccomp filters are known to do a join no harm */
    uint64_t wants_peaks; /* 1 if the supervisor records the heap at its peak */
};

/* Every key is this long, with its null, so that one can be written over another. */
enum { FAMILY_TEXT_MAX = sizeof(struct family_key) / sizeof(uint64_t) * 17 };
/* How much of the text is the same in every process. */
enum { FAMILY_TEXT_FIXED = offsetof(struct family_key, network) / sizeof(uint64_t) * 17 };

int family_key_create(struct family_key *key, const char *listen_text);
/* False unless the text is a key, and of a family with that address. */
bool family_key_parse(const char *text, const char *listen_text, struct family_key *key);
void family_key_format(const struct family_key *key, char text[FAMILY_TEXT_MAX]);

/* It takes the same time wherever they differ. */
static inline bool family_has_secret(const struct family_key *key, const uint64_t secret[2])
{
    return ((secret[0] ^ key->secret[0]) | (secret[1] ^ key->secret[1])) == 0;
}

/* How many seccomp filters the calling thread is under: at least 1 if any, where /proc does not
 * tell. This and the next two make only bare system calls. */
uint64_t family_count_filters(void);
socklen_t family_address(const struct family_key *key, struct sockaddr_un *address);
/* Whether to believe that user's process to be the leader. Once a leader has died, anyone could
 * take its socket's name. */
bool family_trusts(const struct family_key *key, uid_t user);

/* A listening socket; -EADDRINUSE if the family has a leader, and -ENETUNREACH from another
 * network namespace, where neither the leader nor the right port can be seen. */
int family_listen(struct family_key *key);
/* A socket to the leader; -ECONNREFUSED if there is none, -EPERM if it is not to be trusted. */
int family_connect(const struct family_key *key);
