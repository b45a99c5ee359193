/* Closes what a less privileged process has sent to the leader. Closing a file can wait for its
 * file system, and dropping a connection closes the descriptors that are queued on it, of which one
 * may be a socket that lingers. So short-lived threads do both. An honest family needs none. */
#pragma once

#include "collector/base/common.h"

/* A zeroed one is empty. */
struct disposal {
    struct disposal_job *jobs;
};

/* Takes over a connection, and `file` unless it is -1: a descriptor from `user` that is also still
 * queued on that connection. They stay open until disposal_run. */
void disposal_add(struct disposal *disposal, int connection, int file, uid_t user);
/* Starts the threads for what has been added, and forgets those that have ended. Never waits. */
void disposal_run(struct disposal *disposal);

/* Whether a further connection, or a file of that user's, may be taken in. */
bool disposal_has_room(const struct disposal *disposal);
bool disposal_has_room_for_file(const struct disposal *disposal, uid_t user);

/* Once the descriptors have gone: in a forked child, or after a stop. */
void disposal_forget(struct disposal *disposal);
