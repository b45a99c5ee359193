/* A struct profile_service over a store. Its requests have finished as soon as they begin. */
#include "daemon/serve/archive.h"

#include "collector/base/explain.h"
#include "daemon/serve/past_service.h"

#include <errno.h>
#include <microhttpd.h>
#include <stdio.h>
#include <string.h>

static int begin(void *context, const struct profile_query *query, struct profile_request **request,
                 struct reason *why)
{
    struct archive *const archive = context;
    if (archive->open_count == OPEN_REQUESTS_MAX)
        return explain(why, -EBUSY, "the limit of %d open requests was reached", OPEN_REQUESTS_MAX);
    CLEANUP(chunk_free) struct chunk chunk = {0};
    int error = disk_read_profile(archive->disk, &archive->stored, query, &chunk, why);
    struct snapshot *const snapshot = error < 0 ? NULL : calloc(1, sizeof *snapshot);
    if (!snapshot)
        return error < 0 ? error : -ENOMEM;
    error = stored_snapshot(&chunk, query->kind, snapshot);
    if (error < 0) {
        snapshot_free(snapshot);
        free(snapshot);
        return error;
    }
    archive->open_count++;
    *request = (struct profile_request *)snapshot;
    return 0;
}

static int take(void *context, struct profile_request *request, struct snapshot *snapshot)
{
    (void)context;
    struct snapshot *const held = (struct snapshot *)request;
    *snapshot = *held;
    *held = (struct snapshot){0};
    return 0;
}

static void end(void *context, struct profile_request *request)
{
    struct archive *const archive = context;
    archive->open_count--;
    snapshot_free((struct snapshot *)request);
    free(request);
}

/* A store has its names, so there is nothing to look up ahead of time. */
static int peek(void *context, struct profile_request *request, struct snapshot *snapshot)
{
    (void)context, (void)request, (void)snapshot;
    return -ENODATA;
}

static int read_timeline(void *context, const struct timeline_query *query,
                         struct timeline *timeline)
{
    struct archive *const archive = context;
    struct reason unused;
    return disk_read_timeline(archive->disk, &archive->stored, query, timeline, &unused);
}

static int offer_names(void *context, struct address_names *names, struct reason *why)
{
    struct archive *const archive = context;
    return disk_name_addresses(archive->disk, &archive->stored, names, why);
}

int archive_open(struct archive *archive, struct disk *disk, const struct settings *settings,
                 const char *token)
{
    archive->disk = disk;
    archive->settings = *settings;
    archive->service = (struct profile_service){.context = archive,
                                                .kinds = (1U << PROFILE_KIND_COUNT) - 1,
                                                .begin = begin,
                                                .take = take,
                                                .peek = peek,
                                                .end = end,
                                                .read_timeline = read_timeline};
    struct web *const web = &archive->web;
    web->config = (struct web_config){.service = &archive->service,
                                      .settings = &archive->settings,
                                      .token = token,
                                      .listener = -1};
    web->held_names = (struct held_names){archive, offer_names, .are_file_addresses = true};
    int error = past_service_open(&archive->service);
    if (error == 0)
        error = namer_open(&web->namer, &web->loop, &archive->service);
    return error < 0 ? error : profiles_open(web);
}

void archive_close(struct archive *archive)
{
    if (!archive->disk)
        return;
    namer_close(&archive->web.namer);
    close_fd(&archive->service.ready_fd);
}

/* It takes a chunk's reading, so the other routes go without. */
static bool shows_command_line(const struct http_request *request)
{
    return strcmp(request->path, ROUTE_PREFIX "cmdline") == 0 ||
           strcmp(request->path, ROUTE_PREFIX "status") == 0;
}

void archive_answer(struct archive *archive, const struct stored_service *stored,
                    struct http_request *request)
{
    archive->stored = *stored;
    archive->service.kinds_off = archive->service.kinds & ~stored->kinds;
    (void)snprintf(archive->settings.name, sizeof archive->settings.name, "%.*s",
                   SERVICE_NAME_MAX - 1, stored->name);
    archive->settings.hz = stored->hz;
    archive->settings.history_ns = stored->history_ns;
    CLEANUP(buffer_free) struct buffer command_line = {0};
    struct reason why;
    if (shows_command_line(request) &&
        disk_read_command_line(archive->disk, stored, &command_line, &why) < 0) {
        http_fail(request, MHD_HTTP_SERVICE_UNAVAILABLE, "%s", why.text);
        return;
    }
    archive->web.config.command_line = command_line.data ? command_line.data : "";
    archive->web.config.command_line_size = command_line.size;
    archive->web.config.pid = stored->last_run.pid ? stored->last_run.pid : -1;
    routes_handle(&archive->web, request);
}
