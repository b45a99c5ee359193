/* The gatherer's end of the family's socket. Anyone can connect, and a process
 * of the family can send anything, so nothing that arrives is used or even closed unchecked. */
#pragma once

#include "collector/channel/family_key.h"
#include "collector/channel/hello.h"

enum { JOINS_SILENT_MAX = 256 };

/* A process that has joined. Its receiver takes over the mapping and the descriptors. */
struct join {
    pid_t pid;
    uid_t user;
    struct hello hello;
    struct shared_channel *shared;
    int maps; /* this and the next may be -1 */
    int memory;
};

struct caller {
    int fd;
    struct ucred peer;
    int64_t silent_since_ns; /* 0 if its hello was there when it was accepted */
};

/* Set the first three members. */
struct joins {
    struct family_key key;
    int listener;
    int proc;

    int epoll_fd;
    struct caller
        silent[JOINS_SILENT_MAX]; /* connections that have yet to send their hello, oldest first */
    size_t silent_count;
    uint64_t refused;
    bool other_version; /* a process had the library of another release */
};

/* `epoll_fd` becomes readable when there is something to take, with a null pointer for its data. */
int joins_open(struct joins *joins, int epoll_fd);
void joins_close(struct joins *joins);
/* Hands over the joins that are waiting, in the order in which they came. */
void joins_take(struct joins *joins, void (*take)(void *context, const struct join *join),
                void *context);
