/* The private program behind `pprofd attach`. */
#include "collector/base/explain.h"
#include "collector/base/parse.h"
#include "daemon/command.h"
#include "daemon/gather/recording.h"
#include "daemon/gather/serving.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

static bool has_flag(const struct invocation *invocation, const char *name)
{
    for (size_t row = 0; row < SETTINGS_MAX && settings_table[row].name; row++)
        if (strcmp(settings_table[row].name, name) == 0)
            return invocation->flag_values[row];
    return false;
}

static int check_usage(const struct invocation *invocation, int64_t *pid, struct reason *why)
{
    static const char *const server_flags[] = {"listen", "name", "history", "token-file",
                                               "runtime-dir"};
    if (invocation->command->scope != SCOPE_ATTACH)
        return explain(why, -EINVAL, "use the pprofd command");
    if (parse_integer(invocation->operands[0], 1, INT32_MAX, pid) < 0)
        return explain(why, -EINVAL, "\"%s\" is not a process id; `pgrep NAME` finds one",
                       invocation->operands[0]);
    const bool records = has_flag(invocation, "output");
    if (!records && has_flag(invocation, "seconds"))
        return explain(why, -EINVAL, "--seconds needs --output FILE");
    for (size_t i = 0; records && i < COUNT_OF(server_flags); i++)
        if (has_flag(invocation, server_flags[i]))
            return explain(why, -EINVAL, "--%s is for serving, and --output only writes a file",
                           server_flags[i]);
    return 0;
}

static int serve(const struct wakeups *wakeups, struct settings *settings, struct reason *why)
{
    struct session *const session = wakeups->session;
    const pid_t pid = session_pid(session);
    if (!settings->name[0] && settings_set(settings, "name", session_name(session), why) < 0)
        (void)snprintf(settings->name, sizeof settings->name, "%d", pid);
    char what[48];
    (void)snprintf(what, sizeof what, "profiles of process %d", pid);
    struct serving serving;
    if (serving_open(&serving, settings, why) < 0)
        return -1;
    const int error = serving_start(&serving, session, session_command_line(session), what, why);
    const bool ended = error == 0 && wakeups_await(wakeups) == WAKEUP_ALL_ENDED;
    serving_stop(&serving, session, ended ? "the process ended" : "pprofd was stopped");
    listen_remove(&settings->listen);
    if (ended)
        (void)fprintf(stderr, "pprofd: process %d has ended\n", pid);
    return error;
}

int main(int count, char **arguments)
{
    (void)count;
    struct invocation invocation;
    struct reason why;
    int64_t pid = 0;
    invocation_parse_or_exit(arguments, &invocation);
    if (check_usage(&invocation, &pid, &why) < 0)
        return command_fail(EXIT_USAGE, &why);
    struct settings *const settings = &invocation.settings;
    if (settings->output[0])
        settings->history_ns = 0;
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    (void)signal(SIGPIPE, SIG_IGN);
    struct wakeups wakeups;
    struct session *const session = session_open(settings, &why);
    if (!session || wakeups_open(&wakeups, session, &why) < 0 ||
        session_attach(session, (pid_t)pid, false, &why) < 0 ||
        (settings->output[0] ? attach_record(&wakeups, settings, &why)
                             : serve(&wakeups, settings, &why)) < 0)
        return command_fail(EXIT_FAILURE, &why);
    session_close(session);
    return EXIT_SUCCESS;
}
