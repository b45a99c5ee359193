/* pprofd run --supervise: stays as the program's parent, and stands in for it towards its own. The
 * profiling is done by pprofd-gather, a second child. */
#pragma once

#include "daemon/command.h"

/* Runs the program at `path`, whose environment is ready but for the key. With `serves`, a port is
 * opened. Returns its exit status, or dies of the signal that it died of. */
int supervise_program(const struct invocation *invocation, const char *path, bool serves);
