/* What debug files add to names that were settled without them, and the comments on those files
 * that a profile lacks. */
#pragma once

#include "proto/names.h"

/* Call it after names_resolve. It renames what came from a store or a pprof file, and adds to
 * `snapshot` a comment for each reason why debug files are missing. */
int debug_files_complete(struct names *names, struct symbolizer *symbolizer, int64_t deadline_ns,
                         struct snapshot *snapshot);
/* Removes such comments, which in a profile that was read from a file are out of date. */
void debug_files_drop_comments(struct snapshot *snapshot);
