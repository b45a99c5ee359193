/* The messages between a family's leader and its members, over a Unix sequenced-packet socket.
 * Both ends are the same build on the same machine, but a member may be less trusted than its
 * leader, so everything that is read is checked. */
#pragma once

#include "collector/base/listen.h"
#include "collector/channel/counters.h"
#include "collector/gather/sample.h"
#include "collector/unwind/modules.h"

enum { MESSAGE_BYTES_MAX = 72 << 10, MESSAGE_FDS_MAX = 2, WIRE_VERSION = 6 };

/* The largest value that a sample may have. Only a change in the live heap may be negative. */
#define WIRE_VALUE_MAX (INT64_C(1) << 52)

enum message_type {
    /* From a member. */
    MESSAGE_HELLO,
    MESSAGE_MODULE, /* with its file, if the member has it */
    MESSAGE_SAMPLES,
    MESSAGE_NOTE,
    MESSAGE_REPORT,
    MESSAGE_TAKEN_OVER,
    /* From the leader. */
    MESSAGE_DEMAND,
    MESSAGE_FLUSH,
    MESSAGE_TAKE_OVER, /* with the port and the family's socket */
    MESSAGE_STOP,
    MESSAGE_UNMAPPED,     /* from a member: it no longer maps a module */
    MESSAGE_WAIT_AT_END,  /* from the leader: whether it must read members' clocks then */
    MESSAGE_KERNEL_SHARE, /* from a member */
    MESSAGE_TYPE_COUNT,
};

struct message {
    uint64_t type;
    union {
        struct {
            uint64_t version; /* WIRE_VERSION, and the sizes of what is sent */
            uint64_t secret[2];
            int64_t pid; /* believed only where the kernel does not tell */
        } hello;
        struct {
            uint64_t number; /* the member's own */
            struct file_identity identity;
            struct module_info info;
        } module;
        struct {
            uint64_t kind;
            struct reason text;
        } note;
        struct {
            uint32_t round; /* the last flush that it has finished */
            uint32_t leaving;
            uint64_t resident_bytes;
            struct counters counters; /* gauges as they are; counters by how much they have grown */
            uint64_t
                covered_ns; /* it has sent all that it has for the time before this on its clock */
        } report;
        uint64_t unmapped; /* the module's number in the member */
        uint64_t waits_at_end;
        struct kernel_share kernel_share;
        struct demand demand;
        struct flush flush;
        struct listen_address address;
        uint64_t samples[(MESSAGE_BYTES_MAX - sizeof(uint64_t)) / sizeof(uint64_t)];
    };
};

uint64_t wire_version(void);

/* A message's size, for any type but MESSAGE_SAMPLES. */
size_t wire_size(enum message_type type);
/* Whether `size` received bytes are a well-formed message. Samples are checked as they are read. */
bool wire_check(const struct message *message, size_t size);

/* Never blocks. */
int wire_send(int socket, const struct message *message, size_t size, const int *fds, size_t count);
/* Returns the size of a well-formed message, 0 at the end, -EAGAIN or -EBADMSG. `fds` gets the
 * descriptors that came with it, or -1; pass null to refuse them. With `fds`, and on a socket
 * with SO_PASSCRED, `*sender` becomes the real user of the process that sent it. */
ssize_t wire_receive(int socket, struct message *message, int fds[MESSAGE_FDS_MAX], uid_t *sender);

struct wire_preview {
    uid_t sender;  /* its real user */
    int fd;        /* a copy of its first descriptor, if that was asked for; or -1 */
    bool has_more; /* descriptors */
};

/* Looks at the next message on a socket with SO_PASSCRED, and leaves it queued with all its
 * descriptors. Returns 1, 0 at the end, or -EAGAIN. */
int wire_peek(int socket, bool wants_fd, struct wire_preview *preview);

int wire_append_sample(struct buffer *buffer, const struct sample *sample);
/* Reads one sample, which then points into `bytes`; its pid is left 0. Returns the bytes that it
 * took, or 0 if they are not a sample. */
size_t wire_read_sample(const void *bytes, size_t size, struct sample *sample);
