/* Which files a broker opens or reads for its gatherer. Each returns a negative errno on failure,
 * and -EACCES for a file that profiling does not need. */
#pragma once

#include "daemon/privilege/targets.h"

/* As openat, but only for reading, and only: what is under a target's directory in /proc; a
 * target's root, with O_PATH; a program, library or debug file; and a perf map. */
int files_open(struct targets *targets, int directory, const char *path, int flags);
/* 0 if the descriptor is of something under a target's directory in /proc. */
int files_check_proc(struct targets *targets, int fd);
