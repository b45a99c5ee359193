#include "daemon/gather/profiler.h"

#include "collector/base/explain.h"
#include "daemon/descriptors.h"
#include "daemon/download/client.h"
#include "daemon/privilege/privilege.h"
#include "web/web.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

enum step { STEP_COMMIT_OUTPUT, STEP_REMOVE_SOCKET };

static int commit_output(void *context, struct reason *why)
{
    struct profiler *const profiler = context;
    const int error = destination_commit(&profiler->destination, why);
    destination_close(&profiler->destination);
    return error;
}

static int remove_socket(void *context, struct reason *why)
{
    (void)why;
    const struct profiler *const profiler = context;
    listen_remove(&profiler->settings->listen);
    return 0;
}

static int drop_privileges(struct profiler *profiler, pid_t pid, bool with_descendants,
                           struct reason *why)
{
    static privileged_step *const steps[] = {
        [STEP_COMMIT_OUTPUT] = commit_output, [STEP_REMOVE_SOCKET] = remove_socket};
    const struct destination *const destination = &profiler->destination;
    const int kept_fds[] = {destination->content, destination->directory, destination->existing};
    const struct privilege_config config = {.pid = pid,
                                            .with_descendants = with_descendants,
                                            .steps = steps,
                                            .step_count = COUNT_OF(steps),
                                            .context = profiler,
                                            .kept_fds = kept_fds,
                                            .kept_fd_count = COUNT_OF(kept_fds)};
    profiler->has_left_root = true;
    return privilege_drop(&config, why);
}

static void prepare_process(void)
{
    /* Lower ones were meant for the program. */
    static const int resources[] = {RLIMIT_NOFILE, RLIMIT_AS,    RLIMIT_DATA,
                                    RLIMIT_CPU,    RLIMIT_FSIZE, RLIMIT_MEMLOCK};
    struct rlimit limit;
    for (size_t i = 0; i < COUNT_OF(resources); i++)
        if (getrlimit(resources[i], &limit) == 0)
            setrlimit(resources[i], &(struct rlimit){limit.rlim_max, limit.rlim_max});
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
    descriptors_close_inherited();
    (void)!chdir("/");
}

int profiler_open(struct profiler *profiler, struct settings *settings, bool serves, pid_t pid,
                  bool with_descendants, struct reason *why)
{
    *profiler = (struct profiler){.settings = settings,
                                  .destination = {.content = -1, .directory = -1, .existing = -1},
                                  .serving = {.settings = settings, .listener = -1}};
    const char *const output = settings->output;
    int error = 0;
    if (output[0])
        error = destination_open(&profiler->destination, output, why);
    if (error == 0 && serves)
        error = serving_open(&profiler->serving, settings, why);
    if (error == 0)
        error = push_client_open(&profiler->feeder.client, settings, why);
    if (error < 0)
        return error;
    if (!serves && !settings->store[0] && !settings_push(settings))
        settings->history_ns = 0;
    prepare_process();
    downloads_open(settings);
    if (settings->store[0])
        error = recorder_open(&profiler->recorder, settings, pid, why);
    if (error == 0)
        error = drop_privileges(profiler, pid, with_descendants, why);
    if (error < 0)
        return error;
    profiler->session = session_open(settings, &pprofd_web_module, why);
    return profiler->session ? wakeups_open(&profiler->wakeups, profiler->session, why) : -ENOMEM;
}

int profiler_start(struct profiler *profiler, int64_t duration_ns,
                   const struct buffer *command_line, const char *what, struct reason *why)
{
    int error = 0;
    if (profiler->settings->output[0])
        error = recording_begin(&profiler->recording, profiler->session, profiler->settings,
                                duration_ns, why);
    if (error == 0)
        error = recorder_start(&profiler->recorder, session_service(profiler->session),
                               session_pid(profiler->session), command_line, why);
    if (error == 0)
        error =
            feeder_start(&profiler->feeder, profiler->settings, session_service(profiler->session),
                         session_pid(profiler->session), command_line, why);
    profiler->serving.figures = push_client_figures(&profiler->feeder.client);
    /* Even with no port, it is the server's thread that lets go of the files of ended programs. */
    if (error == 0)
        error = serving_start(&profiler->serving, profiler->session,
                              recorder_for_web(&profiler->recorder), command_line, what, why);
    return error;
}

int profiler_write_output(struct profiler *profiler, struct reason *why)
{
    const char *const output = profiler->settings->output;
    if (!output[0])
        return 0;
    CLEANUP(output_free) struct output summary = {0};
    int error = recording_end(&profiler->recording, profiler->destination.content, &summary, why);
    if (error == 0)
        error = privilege_run_step(STEP_COMMIT_OUTPUT, why);
    destination_close(&profiler->destination);
    if (error == 0)
        (void)fprintf(stderr, "pprofd: wrote %s: %.*s",
                      strcmp(output, "-") == 0 ? "the profile" : output, (int)summary.bytes.size,
                      (const char *)summary.bytes.data);
    return error;
}

void profiler_close(struct profiler *profiler, const char *reason)
{
    const bool had_port = profiler->serving.listener >= 0;
    serving_stop(&profiler->serving, profiler->session, reason);
    struct reason unused;
    if (had_port && profiler->has_left_root)
        privilege_run_step(STEP_REMOVE_SOCKET, &unused);
    else if (had_port)
        remove_socket(profiler, &unused);
    if (recorder_for_web(&profiler->recorder) || profiler->feeder.has_started)
        session_flush(profiler->session);
    recorder_close(&profiler->recorder);
    feeder_close(&profiler->feeder);
    session_close(profiler->session);
    downloads_close();
    privilege_close();
}
