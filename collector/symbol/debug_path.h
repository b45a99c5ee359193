/* Every use of a debug file's path. The paths come from the profiled files, and whoever controls
 * those may put anything there, and change it at any moment. Each `root` is one that
 * debug_root_open gave, in which the path is then resolved, or AT_FDCWD. */
#pragma once

#include "collector/base/common.h"

enum { DEBUG_PATH_MAX = 1024 };

/* Opens an ordinary file to read it, and never opens anything else. `proc` is /proc, or -1.
 * -ENOENT if nothing is there, -EMFILE or -ENOMEM for a failure that may pass, and -EACCES for
 * anything that cannot or must not be read. */
int debug_path_open(int proc, int root, const char *path);
/* Changes when the file comes, goes or changes; 0 if there is none. */
uint64_t debug_path_stamp(int root, const char *path);
/* The path of `name`, taken from the directory that really holds `path`, as far as `proc` tells.
 * False if it is too long. */
bool debug_path_beside(int proc, int root, const char *path, const char *name,
                       char result[DEBUG_PATH_MAX]);
