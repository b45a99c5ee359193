#include "daemon/gather/recording.h"

#include "collector/base/explain.h"
#include "web/web.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum { BAR_WIDTH = 30, FILE_MODE = 0666 };

#define REDRAW_NS (100 * MILLISECOND_NS)
#define ERASE_LINE "\r\033[K"

static bool is_standard_output(const char *path)
{
    return strcmp(path, "-") == 0;
}

/* A mistake is told before the wait, and a file that is there is kept until after it. */
static int open_output(const char *path, struct reason *why)
{
    if (is_standard_output(path) && isatty(STDOUT_FILENO))
        return explain(why, -EINVAL, "a profile is not text: redirect the output, or name a file");
    const int fd = is_standard_output(path)
                       ? dup(STDOUT_FILENO)
                       : open(path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY, FILE_MODE);
    return fd < 0 ? explain_errno(why, -errno, "cannot write %s", path) : fd;
}

static void draw_progress(int64_t elapsed_ns, int64_t duration_ns)
{
    char bar[BAR_WIDTH + 1] = "";
    elapsed_ns = MINIMUM(elapsed_ns, duration_ns);
    memset(bar, '#', (size_t)(elapsed_ns * BAR_WIDTH / duration_ns));
    (void)fprintf(stderr, "\r[%-*s] %.1f of %g s; Ctrl-C ends early", BAR_WIDTH, bar,
                  (double)elapsed_ns / SECOND_NS, (double)duration_ns / SECOND_NS);
}

static void gather(const struct wakeups *wakeups, int64_t duration_ns)
{
    const bool shows_progress = isatty(STDERR_FILENO);
    const int64_t start_ns = monotonic_ns(), end_ns = start_ns + duration_ns;
    enum wakeup wakeup = WAKEUP_TIMER;
    for (int64_t now_ns; wakeup == WAKEUP_TIMER && (now_ns = monotonic_ns()) < end_ns;) {
        if (shows_progress)
            draw_progress(now_ns - start_ns, duration_ns);
        wakeups_set_timer(wakeups, MINIMUM(now_ns + REDRAW_NS, end_ns));
        wakeup = wakeups_await(wakeups);
    }
    if (shows_progress)
        (void)fputs(ERASE_LINE, stderr);
    session_cut_short(wakeups->session,
                      wakeup == WAKEUP_SIGNAL ? "pprofd was stopped" : "the process ended");
}

static void report(const struct snapshot *snapshot, const char *path)
{
    const char *const comments = snapshot->comments.data;
    for (size_t at = 0; at < snapshot->comments.size; at += strlen(comments + at) + 1)
        (void)fprintf(stderr, "pprofd: %s\n", comments + at);
    int64_t cpu_ns = 0;
    for (size_t i = 0; i < BUFFER_COUNT(&snapshot->samples, struct snapshot_sample); i++)
        cpu_ns += ((const struct snapshot_sample *)snapshot->samples.data)[i].values[0];
    (void)fprintf(stderr, "pprofd: wrote %s: %.2f s of CPU time in %.2f s\n",
                  is_standard_output(path) ? "the profile" : path, (double)cpu_ns / SECOND_NS,
                  (double)snapshot->duration_ns / SECOND_NS);
}

static int empty_file(int fd, const char *path)
{
    struct stat status;
    if (is_standard_output(path) || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
        return 0;
    return ftruncate(fd, 0) < 0 ? -errno : 0;
}

int attach_record(const struct wakeups *wakeups, const struct settings *settings,
                  struct reason *why)
{
    const struct profile_service *const service = session_service(wakeups->session);
    const char *const path = settings->output;
    CLEANUP(close_fd) const int fd = open_output(path, why);
    const struct profile_query query = {.kind = PROFILE_CPU, .duration_ns = settings->duration_ns};
    struct profile_request *request;
    int error = fd < 0 ? fd : service->begin(service->context, &query, &request, why);
    if (error < 0)
        return error;
    CLEANUP(snapshot_free) struct snapshot snapshot = {0};
    gather(wakeups, settings->duration_ns);
    error = service->take(service->context, request, &snapshot);
    service->end(service->context, request);
    if (error == 0)
        error = empty_file(fd, path);
    if (error == 0)
        error = pprofd_web_module.write_profile(service, &snapshot, fd);
    if (error < 0)
        return explain_errno(why, error, "cannot write %s", path);
    report(&snapshot, path);
    return 0;
}
