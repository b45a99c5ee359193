/* --debuginfod. Downloads are made by a process of their own, so that nothing which parses a
 * profiled program's files links libdebuginfod or waits for a server. This passes on the
 * symbolizer's requests, and remembers how each ended. There is one for the whole process. */
#pragma once

#include "collector/base/settings.h"

/* Locates the cache and, with the flag, starts pprofd-download. If it cannot, it says why on
 * stderr, and profiling goes on without. Call it before giving up root or starting any thread. */
void downloads_open(const struct settings *settings);
bool downloads_are_on(void);
/* Waits until none is under way, and returns true; or until the deadline on the monotonic clock, or
 * until a blocked SIGINT or SIGTERM is pending. */
bool downloads_await(int64_t deadline_ns);
/* Gives up those under way, and waits for the process to end. */
void downloads_close(void);
