#include "daemon/gather/attaching.h"

#include "collector/base/clock.h"
#include "collector/base/explain.h"
#include "collector/base/parse.h"
#include "collector/base/proc.h"
#include "daemon/gather/profiler.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

enum { BAR_WIDTH = 30 };

#define REDRAW_NS (100 * MILLISECOND_NS)
#define ERASE_LINE "\r\033[K"

static int check_flags(const struct invocation *invocation, bool serves, struct reason *why)
{
    static const char *const server_flags[] = {"name", "history", "token-file", "runtime-dir"};
    enum { STORE_FLAGS = 2 }; /* the first of those, which storing and pushing take too */
    const struct settings *const settings = &invocation->settings;
    if (!settings->output[0] && invocation_has_flag(invocation, "seconds"))
        return explain(why, -EINVAL, "--seconds needs --output FILE");
    for (size_t i = settings->store[0] || settings_push(settings) ? STORE_FLAGS : 0;
         !serves && i < COUNT_OF(server_flags); i++)
        if (invocation_has_flag(invocation, server_flags[i]))
            return explain(why, -EINVAL,
                           "--%s is for serving, and --output opens no port without --listen",
                           server_flags[i]);
    const struct profile_type *const type = profile_type_named(settings->profile);
    if (settings->output[0] && type && type->cumulative)
        return explain(why, -EINVAL,
                       "the %s profile needs the library: start the program with `pprofd run "
                       "--profile %s --output FILE`",
                       type->name, type->name);
    return 0;
}

/* The name is needed for the socket in the runtime directory, before there is a session. */
static void name_after_process(struct settings *settings, pid_t id)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    CLEANUP(close_fd) const int proc = open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC);
    const pid_t group = proc_read_process_id(proc, &text, id), pid = group ? group : id;
    struct reason unused;
    if (proc_read(proc, &text, "%d/comm", pid) < 0 ||
        settings_set(settings, "name", text.data, &unused) < 0)
        (void)snprintf(settings->name, sizeof settings->name, "%d", pid);
}

static void draw_progress(int64_t elapsed_ns, int64_t duration_ns)
{
    char bar[BAR_WIDTH + 1] = "";
    memset(bar, '#', (size_t)(elapsed_ns * BAR_WIDTH / duration_ns));
    (void)fprintf(stderr, "\r[%-*s] %.1f of %g s; Ctrl-C ends early", BAR_WIDTH, bar,
                  (double)elapsed_ns / SECOND_NS, (double)duration_ns / SECOND_NS);
}

static enum wakeup gather_for(const struct wakeups *wakeups, int64_t duration_ns)
{
    const bool shows_progress = isatty(STDERR_FILENO);
    const int64_t start_ns = monotonic_ns(), end_ns = start_ns + duration_ns;
    enum wakeup wakeup = WAKEUP_TIMER;
    for (int64_t now_ns; wakeup == WAKEUP_TIMER && (now_ns = monotonic_ns()) < end_ns;) {
        if (shows_progress)
            draw_progress(now_ns - start_ns, duration_ns);
        wakeups_set_timer(wakeups, shows_progress ? MINIMUM(now_ns + REDRAW_NS, end_ns) : end_ns);
        wakeup = wakeups_await(wakeups);
    }
    if (shows_progress)
        (void)fputs(ERASE_LINE, stderr);
    return wakeup;
}

static enum wakeup gather(const struct profiler *profiler)
{
    if (!profiler->settings->output[0])
        return wakeups_await(&profiler->wakeups);
    return profiler->recording.type->windowed
               ? gather_for(&profiler->wakeups, profiler->settings->duration_ns)
               : WAKEUP_TIMER;
}

static int attach(struct profiler *profiler, pid_t id, struct reason *why)
{
    const struct settings *const settings = profiler->settings;
    struct session *const session = profiler->session;
    int error = session_attach(session, id, settings->children, why);
    if (error < 0)
        return error;
    char what[48];
    (void)snprintf(what, sizeof what, "profiles of process %d", session_pid(session));
    error =
        profiler_start(profiler, settings->duration_ns, session_command_line(session), what, why);
    if (error < 0)
        return error;
    const enum wakeup wakeup = gather(profiler);
    if (wakeup != WAKEUP_TIMER)
        session_cut_short(session, wakeup == WAKEUP_ALL_ENDED ? ALL_ENDED_REASON : STOPPED_REASON);
    if (wakeup == WAKEUP_ALL_ENDED && !settings->output[0])
        (void)fprintf(stderr, "pprofd: process %d has ended\n", session_pid(session));
    return profiler_write_output(profiler, why);
}

int gather_attached(struct invocation *invocation)
{
    struct settings *const settings = &invocation->settings;
    const bool serves = !settings->output[0] || invocation_has_flag(invocation, "listen");
    struct reason why;
    int64_t id = 0;
    int error = check_flags(invocation, serves, &why);
    if (parse_integer(invocation->operands[0], 1, INT32_MAX, &id) < 0)
        error = explain(&why, -EINVAL, "\"%s\" is not a process id; `pgrep NAME` finds one",
                        invocation->operands[0]);
    if (error < 0)
        return command_fail(EXIT_USAGE, &why);
    if (!settings->name[0])
        name_after_process(settings, (pid_t)id);
    struct profiler profiler;
    error = profiler_open(&profiler, settings, serves, (pid_t)id, settings->children, &why);
    if (error == 0)
        error = attach(&profiler, (pid_t)id, &why);
    profiler_close(&profiler, STOPPED_REASON);
    return error < 0 ? command_fail(EXIT_FAILURE, &why) : EXIT_SUCCESS;
}
