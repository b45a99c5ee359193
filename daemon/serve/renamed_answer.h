/* With --debuginfod: a running service's profile, with the names that the daemon's debug files add.
 * An embedded service downloads nothing itself, and may not see the daemon's cache. */
#pragma once

#include "web/namer.h"

/* Fills an empty buffer with gzipped pprof, and returns true. It returns false for any other kind
 * of answer, and for one that cannot be renamed, which should be passed on as it is. */
bool answer_rename(const void *body, size_t size, struct namer *namer, struct buffer *renamed);
