/* The file that --output names. It is checked at the start and written at the end, so that a file
 * that is there stays until then, and the program sees no file of ours. */
#pragma once

#include "collector/base/common.h"

#include <limits.h>

struct destination {
    const char *name;    /* as it was given */
    char path[PATH_MAX]; /* absolute, with no links */
    int content;         /* a file in memory, which the caller fills */
    int directory; /* where it is replaced by renaming; -1 if it can only be written in place */
    int existing;  /* what had the name at the start, open for writing; or -1 */
};

/* Fails if it could not be written. "-" is standard output. `name` outlives it. */
int destination_open(struct destination *destination, const char *name, struct reason *why);
/* Copies `content` to its place, atomically where that is a file. */
int destination_commit(const struct destination *destination, struct reason *why);
void destination_close(struct destination *destination);
