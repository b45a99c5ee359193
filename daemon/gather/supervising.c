#include "daemon/gather/supervising.h"

#include "collector/base/access.h"
#include "collector/base/clock.h"
#include "collector/base/explain.h"
#include "daemon/command.h"
#include "daemon/descriptors.h"
#include "daemon/gather/profiler.h"
#include "daemon/supervise/handshake.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

/* Descendants often end with the first process, as when Ctrl-C reaches them all. */
#define DESCENDANTS_GRACE_NS (200 * MILLISECOND_NS)

struct supervised_run {
    int supervisor;
    struct supervision supervision;
    struct buffer command_line;
    struct family_key key;
    int listener;
    int library;
    int first_process; /* a pidfd */
};

static bool receive_all(int socket, void *bytes, size_t size)
{
    return bytes && recv(socket, bytes, size, MSG_WAITALL) == (ssize_t)size;
}

static bool proc_is_ours(void)
{
    char id[16] = "";
    return readlink("/proc/self", id, sizeof id - 1) > 0 && strtol(id, NULL, 10) == getpid();
}

/* After `unshare --pid`, /proc still shows the outer namespace, where the ids are other processes'.
 */
static int mount_own_proc(struct reason *why)
{
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0 ||
        mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0)
        return explain(why, -ENOENT,
                       "/proc is not that of this PID namespace: mount it there, as "
                       "`unshare --mount-proc` does");
    return 0;
}

/* The family's socket is opened as the user who started pprofd, whom the library checks for. */
static int prepare(struct supervised_run *run, struct reason *why)
{
    struct supervision *const supervision = &run->supervision;
    if (fcntl(run->supervisor, F_SETFD, FD_CLOEXEC) < 0 ||
        !receive_all(run->supervisor, supervision, sizeof *supervision) ||
        !receive_all(run->supervisor,
                     buffer_extend(&run->command_line, supervision->command_line_size),
                     supervision->command_line_size))
        return explain(why, -EPROTO, "use the pprofd command");
    /* Signals from the terminal, and a SIGKILL to the process group, are for the program. */
    setsid();
    if (!proc_is_ours() && mount_own_proc(why) < 0)
        return -ENOENT;
    run->first_process = (int)syscall(SYS_pidfd_open, supervision->pid, 0);
    if (run->first_process < 0)
        return explain_errno(why, -errno, "cannot watch the program");
    run->library = open(supervision->library, O_RDONLY | O_CLOEXEC);
    const int error = family_key_create(&run->key, NULL);
    const struct settings *const settings = &supervision->settings;
    run->key.wants_peaks = settings->output[0] && strcmp(settings->profile, "heap") == 0;
    run->listener = error < 0 ? error : family_listen(&run->key);
    return run->listener < 0
               ? explain_errno(why, run->listener, "cannot open a socket for the program")
               : 0;
}

static int let_program_start(struct profiler *profiler, struct supervised_run *run,
                             struct reason *why)
{
    int error = wakeups_watch(&profiler->wakeups, run->first_process);
    if (error < 0)
        return explain_errno(why, error, "cannot watch the program");
    error = session_supervise(profiler->session, run->supervision.pid, take_fd(&run->listener),
                              &run->key, run->library, why);
    if (error == 0)
        error = profiler_start(profiler, 0, &run->command_line, "profiles", why);
    if (error < 0)
        return error;
    descriptors_release_standard(STDOUT_FILENO);
    char key[FAMILY_TEXT_MAX] = "";
    family_key_format(&run->key, key);
    send(run->supervisor, key, sizeof key, MSG_NOSIGNAL);
    return 0;
}

/* SIGTERM is passed over: a service manager sends it to us along with the program, whose end is
 * still to be recorded. */
static enum wakeup await_through_signals(const struct wakeups *wakeups)
{
    enum wakeup wakeup;
    do
        wakeup = wakeups_await(wakeups);
    while (wakeup == WAKEUP_SIGNAL);
    return wakeup;
}

/* It then exits without waiting for us. */
static void release_supervisor(const struct supervised_run *run, enum release release)
{
    descriptors_release_standard(STDERR_FILENO);
    send(run->supervisor, &(char){(char)release}, 1, MSG_NOSIGNAL);
}

/* Returns why the gathering ended. */
static const char *follow(struct profiler *profiler, struct supervised_run *run)
{
    const struct wakeups *const wakeups = &profiler->wakeups;
    bool all_ended = await_through_signals(wakeups) == WAKEUP_ALL_ENDED;
    close(run->first_process);
    struct reason why;
    /* Ctrl-C reaches only the supervisor, whose end must also end a wait for downloads. */
    if (profiler->settings->debuginfod)
        prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (profiler_write_output(profiler, &why) < 0)
        command_fail(EXIT_FAILURE, &why);
    prctl(PR_SET_PDEATHSIG, 0);
    if (all_ended || !run->supervision.serves)
        return ALL_ENDED_REASON;
    wakeups_set_timer(wakeups, monotonic_ns() + DESCENDANTS_GRACE_NS);
    if (await_through_signals(wakeups) == WAKEUP_ALL_ENDED)
        return ALL_ENDED_REASON;

    release_supervisor(run, RELEASE_FOR_DESCENDANTS);
    return wakeups_await(wakeups) == WAKEUP_ALL_ENDED ? ALL_ENDED_REASON : STOPPED_REASON;
}

int gather_supervised(int socket)
{
    struct supervised_run run = {.supervisor = socket};
    struct supervision *const supervision = &run.supervision;
    struct reason why;
    if (prepare(&run, &why) < 0)
        return command_fail(EXIT_FAILURE, &why);
    struct profiler profiler;
    int error = profiler_open(&profiler, &supervision->settings, supervision->serves,
                              supervision->pid, true, &why);
    /* A process sees the user who last called listen, as the session does after we have left root.
     */
    run.key.founder_uid = geteuid();
    if (error == 0)
        error = let_program_start(&profiler, &run, &why);
    profiler_close(&profiler, error == 0 ? follow(&profiler, &run) : STOPPED_REASON);
    /* A thread that hangs may keep us from ending. */
    if (error == 0 && access_has_timed_out())
        release_supervisor(&run, RELEASE_FOR_HUNG_THREAD);
    return error < 0 ? command_fail(EXIT_FAILURE, &why) : EXIT_SUCCESS;
}
