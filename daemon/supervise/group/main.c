/* The private program group-watch: see protocol.h. It starts with every signal blocked, and ends
 * with the supervisor. */
#include "collector/base/proc.h"
#include "daemon/descriptors.h"
#include "daemon/supervise/group/protocol.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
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

static bool report_signal(int signal_fd, int supervisor)
{
    struct signalfd_siginfo info;
    return read(signal_fd, &info, sizeof info) == sizeof info &&
           send(supervisor, &info, sizeof info, MSG_NOSIGNAL) > 0;
}

static void report_all_signals(int signal_fd, int supervisor)
{
    while (report_signal(signal_fd, supervisor))
        continue;
    send(supervisor, &(struct signalfd_siginfo){0}, sizeof(struct signalfd_siginfo), MSG_NOSIGNAL);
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

    /* Only one signal is sent unasked, so that we never wait for a supervisor that is stopped. */
    bool may_report = true;
    for (char order = GROUP_REPORT;;) {
        struct pollfd inputs[] = {{supervisor, POLLIN, 0},
                                  {may_report ? signal_fd : -1, POLLIN, 0}};
        poll(inputs, COUNT_OF(inputs), order == GROUP_REPORT ? -1 : STOPPED_POLL_MS);
        if (inputs[0].revents) {
            if (recv(supervisor, &order, sizeof order, 0) <= 0)
                return EXIT_SUCCESS;
            may_report = order == GROUP_REPORT;
            if (may_report)
                report_all_signals(signal_fd, supervisor);
        } else if (inputs[1].revents) {
            may_report = !report_signal(signal_fd, supervisor);
        } else if (order == GROUP_WAKE_WITH_PROGRAM && !is_stopped(arguments[1])) {
            kill(parent, SIGCONT);
        }
    }
}
