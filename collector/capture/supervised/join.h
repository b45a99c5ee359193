/* Making a channel, and handing it to the supervisor. These run in a child between fork and its
 * return, so they make only bare system calls. */
#pragma once

#include "collector/channel/doorbell.h"
#include "collector/channel/hello.h"

/* A new channel, at `address` if that is free, which children do not inherit. `*fd` is its file, or
 * -1 if it could only be made private. Null if there is no memory at all. */
struct channel *join_make_channel(void *address, int *fd);

/* Closes `channel_fd`, and every other descriptor that it opens. */
int join_supervisor(const struct family_key *key, const uint32_t *doorbell, int channel_fd,
                    struct hello hello);

/* Whether the process is under a seccomp filter that the supervisor is not, where merely trying to
 * join could kill it. */
bool join_may_be_fatal(const struct family_key *key);
