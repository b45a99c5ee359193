/* The files that a leader takes from a less privileged member: those for which no such process can
 * keep it waiting. */
#pragma once

#include "collector/base/common.h"

/* Whether it is a regular file in memory, on a block device, or on a file system other than FUSE
 * that the leader has mounted. `leader` is its directory in /proc. The file system is not asked. */
bool file_is_safe(int proc, const char *leader, int fd);
/* Returns a copy in memory, or -1, as for a file that is too large. */
int safe_file_copy(int fd);
