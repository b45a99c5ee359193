/* Closes descriptors that other processes have sent. That can take for ever: one may be a socket
 * that lingers, or a file of its sender's own file system. So each batch gets a thread. */
#pragma once

#include "collector/base/common.h"

/* `user` sent them. */
void closer_close(uid_t user, const int *fds, size_t count);
/* Whether so many are being closed just now that no more should be taken in. Those that have been
 * at it for long do not count. */
bool closer_is_busy(void);
/* Whether many of that user's have been at it for long. */
bool closer_is_stuck_on(uid_t user);
