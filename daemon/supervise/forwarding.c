#include "daemon/supervise/forwarding.h"

#include "collector/base/explain.h"
#include "daemon/installation.h"
#include "daemon/supervise/group/protocol.h"
#include "daemon/supervise/terminal.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

enum {
    REPORT_WAIT_MS = 2000,
    /* A service manager sends SIGTERM to each process of a unit in turn, the first one first. */
    TERMINATION_SPREAD_MS = 20,
    ROUNDS_MAX = 16,
};

typedef struct signalfd_siginfo signal_record;

int forwarding_open(struct forwarding *forwarding, pid_t program, struct reason *why)
{
    sigset_t all;
    sigfillset(&all);
    *forwarding = (struct forwarding){.program = program,
                                      .signal_fd = signalfd(-1, &all, SFD_NONBLOCK | SFD_CLOEXEC),
                                      .watch.socket = -1};
    if (forwarding->signal_fd < 0)
        return explain_errno(why, -errno, "cannot wait for signals");
    char path[PATH_MAX], id[16];
    (void)snprintf(id, sizeof id, "%d", program);
    const int error = installation_find("pprofd/" GROUP_WATCH_NAME, path, why);
    return error < 0
               ? error
               : helper_start(&forwarding->watch, path, GROUP_WATCH_NAME, id, SOCK_SEQPACKET, why);
}

/* Timers do not outlast exec, so theirs are from a profiler of this process. */
static bool is_for_supervisor(const struct forwarding *forwarding, const signal_record *record)
{
    const pid_t sender = (pid_t)record->ssi_pid;
    return (record->ssi_signo == SIGCHLD && record->ssi_code > 0) || record->ssi_code == SI_TIMER ||
           sender == getpid() || (sender != 0 && sender == forwarding->watch.pid);
}

/* Returns whether there were any. */
static bool read_own(const struct forwarding *forwarding, struct buffer *own)
{
    const size_t size_before = own->size;
    signal_record record;
    while (read(forwarding->signal_fd, &record, sizeof record) == sizeof record) {
        if (is_for_supervisor(forwarding, &record))
            continue;
        buffer_append(own, &record, sizeof record);
        if (record.ssi_signo == SIGTERM && own->size == sizeof record)
            poll(NULL, 0, TERMINATION_SPREAD_MS);
    }
    return own->size > size_before;
}

static bool give_order(struct forwarding *forwarding, char order)
{
    return send(forwarding->watch.socket, &order, sizeof order, MSG_NOSIGNAL | MSG_DONTWAIT) > 0;
}

/* The kernel signals a group's members one by one, under a lock that setpgid needs too. So after
 * this, whatever one of us has been sent, the other has. */
static void await_group_signals(void)
{
    setpgid(0, getpgrp());
}

static void read_group(struct forwarding *forwarding)
{
    struct helper *const watch = &forwarding->watch;
    await_group_signals();
    forwarding->reports_awaited += give_order(forwarding, GROUP_REPORT);
    struct pollfd input = {.fd = watch->socket, .events = POLLIN};
    while (watch->socket >= 0 &&
           poll(&input, 1, forwarding->reports_awaited ? REPORT_WAIT_MS : 0) > 0) {
        signal_record record;
        if (recv(watch->socket, &record, sizeof record, 0) != sizeof record)
            helper_close_socket(watch);
        else if (record.ssi_signo == 0)
            forwarding->reports_awaited--;
        else
            buffer_append(&forwarding->group, &record, sizeof record);
    }
    await_group_signals();
}

static bool is_stop(uint32_t number)
{
    return number == SIGTSTP || number == SIGTTIN || number == SIGTTOU;
}

static bool is_from_terminal(const signal_record *record)
{
    const uint32_t number = record->ssi_signo;
    return record->ssi_code == SI_KERNEL &&
           (number == SIGINT || number == SIGQUIT || number == SIGWINCH || is_stop(number));
}

/* Real-time signals queue, so each report stands for one. Others merge while they are pending. */
static bool was_sent_to_group(const signal_record *record, const struct buffer *group)
{
    signal_record *const reports = group->data;
    for (size_t i = 0; i < BUFFER_COUNT(group, signal_record); i++) {
        if (reports[i].ssi_signo != record->ssi_signo || reports[i].ssi_pid != record->ssi_pid)
            continue;
        if ((int)record->ssi_signo >= SIGRTMIN)
            reports[i].ssi_signo = 0;
        return true;
    }
    return is_from_terminal(record);
}

/* SIGCONT and the stop signals discard one another, perhaps before group-watch saw the first. */
static bool is_cancelled(const signal_record *record, const signal_record *end)
{
    for (const signal_record *later = record + 1; later < end; later++)
        if (record->ssi_signo == SIGCONT
                ? is_stop(later->ssi_signo)
                : is_stop(record->ssi_signo) && later->ssi_signo == SIGCONT)
            return true;
    return false;
}

static void forward(pid_t program, const signal_record *record, bool sent_to_group)
{
    const int number = (int)record->ssi_signo;
    const pid_t group = getpgid(program);
    /* Another program of our pipeline wants the terminal. */
    if (is_from_terminal(record) && (number == SIGTTIN || number == SIGTTOU) &&
        terminal_take_back(program)) {
        kill(0, SIGCONT);
        return;
    }
    if (sent_to_group && group == getpgrp())
        return;
    /* In our place it would have led this group already, and so made no new one. */
    if (sent_to_group && group == program && getpgrp() == getpid())
        kill(-program, number);
    else if (record->ssi_code == SI_QUEUE)
        sigqueue(program, number, (union sigval){.sival_ptr = pointer_to(record->ssi_ptr)});
    else if (!is_from_terminal(record))
        kill(program, number);
}

void forwarding_run(struct forwarding *forwarding)
{
    CLEANUP(buffer_free) struct buffer own = {0};
    struct buffer *const group = &forwarding->group;
    read_own(forwarding, &own);
    /* A report is stale once we have read our own signals after it. Under a flood, the last round's
     * wait for the next call. */
    size_t stale_size = 0;
    for (int round = 1; round <= ROUNDS_MAX; round++) {
        read_group(forwarding);
        if (round == ROUNDS_MAX)
            break;
        stale_size = group->size;
        if (!read_own(forwarding, &own))
            break;
    }
    const signal_record *const records = own.data;
    const size_t count = BUFFER_COUNT(&own, signal_record);
    for (size_t i = 0; i < count; i++)
        if (!is_cancelled(&records[i], records + count))
            forward(forwarding->program, &records[i], was_sent_to_group(&records[i], group));
    if (stale_size > 0)
        buffer_remove(group, 0, stale_size);
}

void raise_by_default(int number)
{
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, number);
    (void)signal(number, SIG_DFL);
    (void)raise(number);
    sigprocmask(SIG_UNBLOCK, &one, NULL);
    sigprocmask(SIG_BLOCK, &one, NULL);
}

void forwarding_catch_up(struct forwarding *forwarding)
{
    sigset_t pending;
    if (sigpending(&pending) < 0 || !sigismember(&pending, SIGCONT))
        return;
    if (forwarding->watch.pid > 0)
        kill(forwarding->watch.pid, SIGCONT);
    forwarding_run(forwarding);
}

void forwarding_stop_too(struct forwarding *forwarding, int number)
{
    /* Without group-watch, nothing would tell us if the program alone were continued. */
    if (!give_order(forwarding, GROUP_WAKE_WITH_PROGRAM))
        return;
    raise_by_default(number);
    forwarding_run(forwarding);
}
