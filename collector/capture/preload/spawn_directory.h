/* The directory in which posix_spawn's child will look for a relative path. Its file actions are
 * opaque, so those that change directory are noted as they are added. */
#pragma once

#include <spawn.h>

/* AT_FDCWD, or a descriptor for the caller to close; or -1 if the directory cannot be known. */
int spawn_directory_open(const posix_spawn_file_actions_t *actions);
