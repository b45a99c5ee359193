/* Passes the supervisor's signals on to the program, except those that it got by itself. The
 * program stays in the process group that pprofd was started in, so that the terminal, pipelines
 * and a SIGKILL to the group treat it as they would without pprofd. */
#pragma once

#include "collector/base/buffer.h"
#include "daemon/supervise/helper.h"

struct forwarding {
    pid_t program;
    int signal_fd; /* of every signal, non-blocking */
    struct helper watch;
    unsigned reports_awaited;
    struct buffer
        group; /* what the watch has reported, and we have perhaps not yet read ourselves */
};

/* Every signal is blocked already. */
int forwarding_open(struct forwarding *forwarding, pid_t program, struct reason *why);
/* Call it when `signal_fd` or the watch's socket is readable. */
void forwarding_run(struct forwarding *forwarding);
/* Call it on finding the program stopped. To stop too would discard a SIGCONT that we have yet to
 * pass on, so this passes it on now. */
void forwarding_catch_up(struct forwarding *forwarding);
/* Stops this process with the signal that stopped the program, so that a shell sees the job stop.
 * Returns when either of them is continued. */
void forwarding_stop_too(struct forwarding *forwarding, int number);
/* Raises a signal with its default action, and blocks it again if that returns. */
void raise_by_default(int number);
