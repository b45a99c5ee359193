/* pprofd-store, the process that writes and reads the store for `run` and `attach`. It is apart
 * from the gatherer so that it can keep the user's rights to the folder when that gives up root,
 * and so that a slow disk holds up no sampling. It also notes how the first process ends. */
#pragma once

#include "collector/base/settings.h"

/* In a forked child. Returns when the run has been closed, as it is if the socket closes. */
void store_process_run(int socket, const struct settings *settings, pid_t pid);
