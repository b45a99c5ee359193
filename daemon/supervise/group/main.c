/* The private program group-watch: see protocol.h. It starts with every signal blocked, and ends
 * with the supervisor. */
#include "collector/base/proc.h"
#include "daemon/descriptors.h"
#include "daemon/supervise/group/protocol.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

/* Only its parent is told when a process continues, and that is stopped. */
enum { STOPPED_POLL_MS = 50 };

static bool is_stopped(const char *pid)
{
    CLEANUP(buffer_free) struct buffer status = {0};
    const char *const state = proc_read(AT_FDCWD, &status, "/proc/%s/status", pid) == 0
                                  ? proc_field(status.data, "State")
                                  : NULL;
    return state && *state == 'T';
}

/* A supervisor that is stopped reads nothing, and must still be woken. */
static void report_signals(int signal_fd, int supervisor)
{
    struct signalfd_siginfo info;
    while (read(signal_fd, &info, sizeof info) == sizeof info)
        send(supervisor, &info, sizeof info, MSG_NOSIGNAL | MSG_DONTWAIT);
}

int main(int count, char **arguments)
{
    if (count != 3)
        return EXIT_FAILURE;
    const int supervisor = (int)strtol(arguments[2], NULL, 10);
    const pid_t parent = getppid();
    descriptors_reserve_standard();
    descriptors_release_standard(STDERR_FILENO);
    descriptors_close_others(&supervisor, 1);
    sigset_t all;
    sigfillset(&all);
    const int signal_fd = signalfd(-1, &all, SFD_NONBLOCK);
    if (signal_fd < 0 || chdir("/") < 0)
        return EXIT_FAILURE;

    for (char order = GROUP_REPORT;;) {
        struct pollfd inputs[] = {{supervisor, POLLIN, 0}, {signal_fd, POLLIN, 0}};
        poll(inputs, COUNT_OF(inputs), order == GROUP_REPORT ? -1 : STOPPED_POLL_MS);
        const ssize_t got = recv(supervisor, &order, sizeof order, MSG_DONTWAIT);
        if (got == 0 || (got < 0 && errno != EAGAIN))
            return EXIT_SUCCESS;
        report_signals(signal_fd, supervisor);
        const struct signalfd_siginfo end = {0};
        if (order == GROUP_REPORT && got > 0)
            send(supervisor, &end, sizeof end, MSG_NOSIGNAL);
        else if (order == GROUP_WAKE_WITH_PROGRAM && !is_stopped(arguments[1]))
            kill(parent, SIGCONT);
    }
}
