/* Chooses a store's service and window. */
#include "daemon/top/from_store.h"

#include "collector/base/clock.h"
#include "collector/base/explain.h"
#include "collector/base/parse.h"
#include "collector/store/past_window.h"
#include "daemon/disk/disk.h"
#include "proto/formats.h"

#include <errno.h>
#include <pwd.h>
#include <stdio.h>

enum { FULL_NAME_MAX = STORED_NAME_MAX + 64 };

static void close_disk(struct disk **disk)
{
    disk_close(*disk);
}

/* USER/NAME, with the user's number if it has no name here or `numeric` is set. */
static const char *full_name(const struct stored_service *service, bool numeric,
                             char text[FULL_NAME_MAX])
{
    const struct passwd *const user = numeric ? NULL : getpwuid(service->user);
    if (user)
        (void)snprintf(text, FULL_NAME_MAX, "%.60s/%s", user->pw_name, service->name);
    else
        (void)snprintf(text, FULL_NAME_MAX, "%u/%s", service->user, service->name);
    return text;
}

static bool matches(const struct stored_service *service, const char *target)
{
    char text[FULL_NAME_MAX];
    if (!target || !strchr(target, '/'))
        return !target || strcmp(target, service->name) == 0;
    return strcmp(target, full_name(service, true, text)) == 0 ||
           strcmp(target, full_name(service, false, text)) == 0;
}

/* There may be more than a reason has room for, so they go to stderr ahead of it. */
static void list_services(const struct buffer *services, const char *target)
{
    CLEANUP(output_free) struct output output = {0};
    const struct stored_service *const each = services->data;
    for (size_t i = 0; i < BUFFER_COUNT(services, struct stored_service); i++) {
        char name[FULL_NAME_MAX];
        struct reason ending;
        if (!matches(&each[i], target))
            continue;
        run_describe(&each[i].last_run, &ending);
        output_string(&output, "  ");
        output_name(&output, full_name(&each[i], false, name), TEXT_LINE);
        output_format(&output, ": %s\n", ending.text);
    }
    (void)buffer_write(&output.bytes, STDERR_FILENO);
}

static int choose_service(struct disk *disk, const struct top_request *request,
                          struct stored_service *service, struct reason *why)
{
    CLEANUP(buffer_free) struct buffer services = {0};
    const int error = disk_list_services(disk, &services, why);
    if (error < 0)
        return error;
    if (services.size == 0)
        return explain(why, -ESRCH, "the store %.300s has nothing in it yet", request->source);
    const struct stored_service *const each = services.data;
    size_t count = 0;
    for (size_t i = 0; i < BUFFER_COUNT(&services, struct stored_service); i++)
        if (matches(&each[i], request->target) && count++ == 0)
            *service = each[i];
    if (count == 1)
        return 0;
    list_services(&services, count > 0 ? request->target : NULL);
    if (count == 0)
        return explain(why, -ESRCH, "the store has no service \"%.200s\", only those above",
                       request->target);
    return explain(why, -ESRCH, "choose one of those %zu services with --target %s", count,
                   request->target ? "USER/NAME" : "NAME or --target USER/NAME");
}

/* As on the routes, but with no window it is the last minute, and `to` may stand alone. */
static int choose_window(const struct top_request *request, const struct profile_type *type,
                         struct profile_query *query, struct reason *why)
{
    struct past_window window = {
        .has_from = request->from, .has_to = request->to, .duration_ns = request->duration_ns};
    if (!window.has_from && window.duration_ns == 0 && strcmp(type->name, "heap") != 0)
        window.duration_ns = PAST_WINDOW_SECONDS * SECOND_NS;
    if (!window.has_from && !window.has_to) {
        query->duration_ns = window.duration_ns;
        return 0;
    }
    const int64_t now_ns = clock_ns(CLOCK_REALTIME);
    if (window.has_from)
        (void)parse_instant(request->from, now_ns, &window.from_unix_ns);
    if (window.has_to)
        (void)parse_instant(request->to, now_ns, &window.to_unix_ns);
    const enum past_window_result result = past_window_resolve(&window, now_ns, query);
    if (result == PAST_WINDOW_NOT_BEGUN)
        return explain(why, -EINVAL, "the window must begin in the past, as with --from -5m");
    if (result == PAST_WINDOW_EMPTY)
        return explain(why, -EINVAL, "--from must be earlier than --to");
    return 0;
}

static int add_ending(const struct run *run, struct snapshot *snapshot)
{
    struct reason ending;
    run_describe(run, &ending);
    for (const char *comment = NULL; (comment = next_comment(snapshot, comment));)
        if (strstr(comment, ending.text))
            return 0;
    return snapshot_add_comment(snapshot, "the last run: %s", ending.text);
}

int read_from_store(const struct top_request *request, const struct profile_type *type,
                    struct snapshot *snapshot, struct reason *why)
{
    CLEANUP(close_disk) struct disk *disk = NULL;
    CLEANUP(chunk_free) struct chunk chunk = {0};
    struct stored_service service = {0};
    struct profile_query query = {.kind = type->kind};
    int error = choose_window(request, type, &query, why);
    if (error == 0)
        error = disk_open(request->source, &disk, why);
    if (error == 0)
        error = choose_service(disk, request, &service, why);
    if (error == 0)
        error = disk_read_profile(disk, &service, &query, &chunk, why);
    if (error < 0)
        return error;
    error = stored_snapshot(&chunk, type->kind, snapshot);
    if (error == 0)
        error = add_ending(&service.last_run, snapshot);
    return error < 0 ? explain_errno(why, error, "cannot read the store") : 0;
}
