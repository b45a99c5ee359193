/* group-watch is a process that sits in the supervisor's process group, which is also the
 * program's. A process cannot tell whether a signal was sent to it or to its group. But nobody
 * signals group-watch by itself, so what it receives, the program has received too.
 *
 * It sends a struct signalfd_siginfo for each signal, and takes one-byte orders. Its arguments are
 * the program's id and the number of the socket. */
#pragma once

/* Not a name that `pkill pprofd` matches. */
#define GROUP_WATCH_NAME "group-watch"

enum group_order {
    /* Send every pending signal, and then a record with signal 0. */
    GROUP_REPORT = 'r',
    /* Until the next order, send the supervisor SIGCONT whenever the program is not stopped. */
    GROUP_WAKE_WITH_PROGRAM = 'w',
};
