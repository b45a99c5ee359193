/* The private programs that the supervisor starts beside the user's. */
#pragma once

#include "collector/base/common.h"

struct helper {
    pid_t pid;  /* 0 once it has been reaped */
    int socket; /* -1 once it is closed */
};

/* Starts the program at `path` with the arguments `name`, `argument` and the number of its end of a
 * new socket of that `type`. It inherits the signal mask, and no preloaded library. */
int helper_start(struct helper *helper, const char *path, const char *name, const char *argument,
                 int type, struct reason *why);
/* The same for the program of that name in the caller's own folder. */
int helper_start_sibling(struct helper *helper, const char *name, const char *argument, int type,
                         struct reason *why);
void helper_close_socket(struct helper *helper);
/* Kills and reaps it. */
void helper_kill(struct helper *helper);
