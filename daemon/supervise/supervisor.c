#include "daemon/supervise/supervisor.h"

#include "collector/base/buffer.h"
#include "collector/base/clock.h"
#include "collector/base/explain.h"
#include "daemon/descriptors.h"
#include "daemon/installation.h"
#include "daemon/run.h"
#include "daemon/supervise/forwarding.h"
#include "daemon/supervise/handshake.h"
#include "daemon/supervise/kernel_check.h"
#include "daemon/supervise/terminal.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

enum {
    EXIT_SIGNAL_BASE = 128,
    TERMINAL_CHECK_MS = 250, /* nothing tells us when a child of the program stops */
};

/* A signal that comes sooner after the program's end was meant for the program. */
#define INTERRUPTIBLE_AFTER_NS SECOND_NS

/* What the first process waits for before it executes the program. */
struct start_order {
    char key[FAMILY_TEXT_MAX];
    pid_t gatherer;
};

struct supervisor {
    const struct settings *settings;
    pid_t program;
    int start_socket; /* to the first process, until it has its order; then -1 */
    struct helper gatherer;
    struct forwarding forwarding;
};

static bool names_process(const char *variable, pid_t pid)
{
    const char *const value = getenv(variable);
    return value && strtol(value, NULL, 10) == pid;
}

/* These variables of systemd's say which process the others are meant for. */
static void take_over_variables(pid_t supervisor)
{
    static const char *const names[] = {"LISTEN_PID", "WATCHDOG_PID", "SYSTEMD_EXEC_PID"};
    char id[16];
    (void)snprintf(id, sizeof id, "%d", getpid());
    /* It is optional, and would disown the sockets. */
    if (names_process("LISTEN_PID", supervisor))
        unsetenv("LISTEN_PIDFDID");
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (names_process(names[i], supervisor))
            setenv(names[i], id, 1);
}

static int become_program(const struct invocation *invocation, const char *path, int start_socket)
{
    take_over_variables(getppid());
    struct start_order order;
    if (recv(start_socket, &order, sizeof order, 0) != sizeof order)
        return EXIT_FAILURE;
    /* Under Yama, only an ancestor may otherwise read a process that cannot load the library. */
    prctl(PR_SET_PTRACER, order.gatherer);
    setenv(SUPERVISOR_VARIABLE, order.key, 1);
    return run_execute(path, invocation->operands);
}

/* The child gets back the signal state that we were started with, and we block every signal. */
static int fork_program(struct supervisor *supervisor, const struct invocation *invocation,
                        const char *path, struct reason *why)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return explain_errno(why, -errno, "cannot start %s", path);
    sigset_t all, inherited_mask;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &inherited_mask);
    const sighandler_t inherited_action = signal(SIGCHLD, SIG_DFL);
    supervisor->program = fork();
    if (supervisor->program < 0)
        return explain_errno(why, -errno, "cannot start %s", path);
    if (supervisor->program == 0) {
        close(ends[0]);
        (void)signal(SIGCHLD, inherited_action);
        sigprocmask(SIG_SETMASK, &inherited_mask, NULL);
        _exit(become_program(invocation, path, ends[1]));
    }
    close(ends[1]);
    supervisor->start_socket = ends[0];
    return 0;
}

static int start_gatherer(struct supervisor *supervisor, const struct invocation *invocation,
                          bool serves, struct reason *why)
{
    struct supervision supervision = {invocation->settings, supervisor->program, serves, 0, ""};
    if (installation_find("libpprofd.so", supervision.library, why) < 0)
        return -ENOENT;
    for (char *const *word = invocation->operands; *word; word++)
        supervision.command_line_size += strlen(*word) + 1;
    CLEANUP(buffer_free) struct buffer message = {0};
    int error = buffer_append(&message, &supervision, sizeof supervision);
    for (char *const *word = invocation->operands; *word && error == 0; word++)
        error = buffer_append(&message, *word, strlen(*word) + 1);
    if (error < 0)
        return explain_errno(why, error, "cannot start");
    char path[PATH_MAX];
    error = installation_find("pprofd/pprofd-gather", path, why);
    if (error == 0)
        error = helper_start(&supervisor->gatherer, path, "pprofd-gather", SUPERVISE_ARGUMENT,
                             SOCK_STREAM, why);
    /* If it does not take this, it has ended, and says why. */
    if (error == 0)
        buffer_write(&message, supervisor->gatherer.socket);
    return error;
}

/* Without its order, the first process exits with EXIT_FAILURE. */
static void relay_start_order(struct supervisor *supervisor)
{
    struct start_order order = {.gatherer = supervisor->gatherer.pid};
    if (recv(supervisor->gatherer.socket, order.key, sizeof order.key, MSG_WAITALL) ==
        sizeof order.key)
        send(supervisor->start_socket, &order, sizeof order, MSG_NOSIGNAL);
    close(take_fd(&supervisor->start_socket));
}

static void note_gatherer_end(struct supervisor *supervisor, const siginfo_t *child)
{
    supervisor->gatherer.pid = 0;
    const char *const output = supervisor->settings->output;
    if (child->si_code != CLD_EXITED)
        (void)fprintf(stderr,
                      "pprofd: profiling has ended, since pprofd-gather died of signal %d%s%s\n",
                      child->si_status, output[0] ? "; it will not write " : "", output);
}

/* Reaps every child but the program, orphans included. Returns whether the program has ended. It
 * stays a zombie, whose last CPU times the gatherer can read. */
static bool attend_to_children(struct supervisor *supervisor, siginfo_t *child)
{
    struct forwarding *const forwarding = &supervisor->forwarding;
    for (;;) {
        child->si_pid = 0;
        if (waitid(P_ALL, 0, child, WEXITED | WSTOPPED | WNOHANG | WNOWAIT) < 0 || !child->si_pid)
            return false;
        const pid_t pid = child->si_pid;
        const bool stopped = child->si_code == CLD_STOPPED || child->si_code == CLD_TRAPPED;
        if (pid == supervisor->program && !stopped)
            return true;
        /* Either may continue it. */
        if (pid == supervisor->program) {
            forwarding_catch_up(forwarding);
            terminal_lend(pid);
        }
        child->si_pid = 0;
        waitid(P_PID, (id_t)pid, child, (stopped ? WSTOPPED : WEXITED) | WNOHANG);
        if (child->si_pid == 0)
            continue;
        if (pid == supervisor->program)
            forwarding_stop_too(forwarding, child->si_status);
        else if (pid == forwarding->watch.pid && stopped)
            kill(pid, SIGCONT);
        else if (pid == forwarding->watch.pid)
            forwarding->watch.pid = 0;
        else if (pid == supervisor->gatherer.pid && !stopped)
            note_gatherer_end(supervisor, child);
    }
}

static void await_program(struct supervisor *supervisor, siginfo_t *ending)
{
    struct forwarding *const forwarding = &supervisor->forwarding;
    const int timeout_ms = terminal_may_be_wanted() ? TERMINAL_CHECK_MS : -1;
    while (!attend_to_children(supervisor, ending)) {
        struct pollfd inputs[] = {
            {forwarding->signal_fd, POLLIN, 0},
            {forwarding->watch.socket, POLLIN, 0},
            {supervisor->start_socket >= 0 ? supervisor->gatherer.socket : -1, POLLIN, 0}};
        if (poll(inputs, COUNT_OF(inputs), timeout_ms) == 0)
            terminal_lend(supervisor->program);
        if (attend_to_children(supervisor, ending))
            return;
        if (inputs[0].revents || inputs[1].revents)
            forwarding_run(forwarding);
        if (inputs[2].revents)
            relay_start_order(supervisor);
    }
}

static bool is_interrupted(int signal_fd, int64_t ended_ns)
{
    bool interrupted = false;
    struct signalfd_siginfo record;
    while (read(signal_fd, &record, sizeof record) == sizeof record)
        interrupted |= record.ssi_signo == SIGINT || record.ssi_signo == SIGTERM;
    return interrupted && monotonic_ns() - ended_ns > INTERRUPTIBLE_AFTER_NS;
}

/* The kernel kills what PID 1 leaves behind, and systemd may kill what a failed service does. */
static bool dooms_descendants(const siginfo_t *ending)
{
    const bool failed = ending->si_code != CLD_EXITED || ending->si_status != 0;
    return getpid() == 1 || (failed && names_process("SYSTEMD_EXEC_PID", getpid()));
}

/* Until it has written the output, and has either ended or stayed on for descendants. With
 * `must_end`, it is told to finish instead, so that a store or a receiver gets the run's end. */
static void await_gatherer(struct supervisor *supervisor, bool must_end)
{
    struct helper *const gatherer = &supervisor->gatherer;
    const int signal_fd = supervisor->forwarding.signal_fd;
    const int64_t ended_ns = monotonic_ns();
    while (gatherer->pid > 0) {
        kill(-gatherer->pid, SIGCONT);
        struct pollfd inputs[] = {{gatherer->socket, POLLIN, 0}, {signal_fd, POLLIN, 0}};
        poll(inputs, COUNT_OF(inputs), -1);
        char stays;
        siginfo_t child;
        if (inputs[0].revents) {
            const bool has_ended = read(gatherer->socket, &stays, 1) <= 0;
            if (has_ended && waitid(P_PID, (id_t)gatherer->pid, &child, WEXITED) == 0)
                note_gatherer_end(supervisor, &child);
            if (has_ended || !must_end || stays != RELEASE_FOR_DESCENDANTS ||
                kill(gatherer->pid, SIGTERM) < 0)
                return;
        }
        if (is_interrupted(signal_fd, ended_ns)) {
            (void)fputs("pprofd: not waiting for pprofd-gather to finish\n", stderr);
            return;
        }
    }
}

/* A core dump of ours would replace the program's. PID 1 cannot be killed from within. */
static int end_likewise(const siginfo_t *ending)
{
    if (ending->si_code == CLD_EXITED)
        return ending->si_status;
    prctl(PR_SET_DUMPABLE, 0);
    raise_by_default(ending->si_status);
    return EXIT_SIGNAL_BASE + ending->si_status;
}

int supervise_program(const struct invocation *invocation, const char *path, bool serves)
{
    struct supervisor supervisor = {.settings = &invocation->settings, .gatherer.socket = -1};
    struct reason why;
    descriptors_reserve_standard();
    if (kernel_check(&why) < 0 || fork_program(&supervisor, invocation, path, &why) < 0)
        return command_fail(EXIT_FAILURE, &why);
    if (forwarding_open(&supervisor.forwarding, supervisor.program, &why) < 0 ||
        start_gatherer(&supervisor, invocation, serves, &why) < 0) {
        helper_kill(&(struct helper){supervisor.program, supervisor.start_socket});
        helper_kill(&supervisor.forwarding.watch);
        return command_fail(EXIT_FAILURE, &why);
    }
    descriptors_release_standard(STDOUT_FILENO);
    descriptors_close_inherited();
    (void)!chdir("/");

    siginfo_t ending;
    await_program(&supervisor, &ending);
    terminal_take_back(supervisor.program);
    helper_kill(&supervisor.forwarding.watch);
    if (supervisor.start_socket >= 0)
        helper_kill(&supervisor.gatherer);
    await_gatherer(&supervisor, dooms_descendants(&ending));
    waitpid(supervisor.program, NULL, 0);
    return end_likewise(&ending);
}
