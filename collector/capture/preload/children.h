/* The environment for a program that the host starts. Our libraries stay in its LD_PRELOAD only
 * where its dynamic linker will load them, or pass over them in silence.
 *
 * All of this may be called after vfork or in a signal handler, and leaves errno alone. */
#pragma once

#include "collector/base/common.h"

#include <spawn.h>

/* A program, as exec is given it. */
struct child {
    int directory;        /* for a relative path; with an empty one, the program itself */
    const char *path;     /* the host's, and so possibly null */
    bool searches;        /* in PATH, if it has no slash */
    bool replaces_caller; /* by exec, and not posix_spawn */
    const posix_spawn_file_actions_t *actions; /* which may change its directory; or null */
};

typedef int child_starter(const void *context, char *const environment[]);

/* Calls `start` with the environment, changed if need be, and returns what that does. */
int children_start(const struct child *child, char *const environment[], child_starter *start,
                   const void *context);
/* For the functions that start /bin/sh with the process's own environment. If that must change, it
 * changes for good: what keeps a shell from loading the library keeps every later child from it. */
void children_prepare_shell(void);
