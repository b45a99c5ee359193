/* What the supervisor and its gatherer say to each other, over a stream socket:
 *
 *   supervisor: a struct supervision, then the program's command line
 *   gatherer:   the family's key as FAMILY_TEXT_MAX bytes, once the program may start
 *   gatherer:   one byte, an enum release, if the supervisor need not wait for its end
 *
 * The gatherer's own command line does not name the program, so `pkill -f` does not find it. */
#pragma once

#include "collector/base/settings.h"
#include "collector/channel/family_key.h"

#include <limits.h>

/* pprofd-gather's first argument. The second is the number of the socket. */
#define SUPERVISE_ARGUMENT "--supervisor-socket"

enum release { RELEASE_FOR_DESCENDANTS, RELEASE_FOR_HUNG_THREAD };

struct supervision {
    struct settings settings; /* with the name filled in */
    pid_t pid;                /* of the first process */
    bool serves;
    size_t command_line_size;
    char library[PATH_MAX]; /* libpprofd.so */
};
