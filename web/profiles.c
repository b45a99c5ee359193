/* The profile routes. Each open request is a job, which waits for the service and then has its
 * snapshot rendered. A delta asks the service twice. */
#include "web/assets.h"
#include "web/query.h"
#include "web/web.h"

#include <errno.h>
#include <microhttpd.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>

#define PPROF_CONTENT_TYPE "application/octet-stream"
#define FIRST_LOOK_AHEAD_NS (500 * MILLISECOND_NS)
#define WARM_LOOK_AHEAD_NS (5 * SECOND_NS)
#define LAST_LOOK_AHEAD_NS (3 * SECOND_NS) /* before the end */
enum { LOOK_AHEAD_GROWTH = 3, LOOK_AHEAD_HURRY = 16, BASELINE_BYTES_MAX = 32 << 20 };

struct job {
    struct web *web;
    struct http_request *http;
    struct query query;
    struct profile_request *request;
    int64_t due_ns;          /* when that should finish */
    struct loop_timer timer; /* looks ahead */
    struct snapshot baseline;
    int64_t baseline_ns; /* when it was asked for; 0 while there is none */
    TAILQ_ENTRY(job) link;
};

static void end_request(struct job *job)
{
    const struct profile_service *const service = job->web->config.service;
    if (job->request)
        service->end(service->context, job->request);
    job->request = NULL;
}

static void job_free(void *context)
{
    struct job *const job = context;
    end_request(job);
    loop_timer_cancel(&job->timer);
    snapshot_free(&job->baseline);
    TAILQ_REMOVE(&job->web->jobs, job, link);
    namer_release(&job->web->namer);
    free(job);
}

static unsigned status_for(int error)
{
    switch (error) {
    case -EBUSY:
    case -ENOMEM:
        return MHD_HTTP_SERVICE_UNAVAILABLE;
    case -ESRCH:
        return MHD_HTTP_NOT_FOUND;
    case -EINVAL:
    case -ERANGE:
        return MHD_HTTP_BAD_REQUEST;
    default:
        return MHD_HTTP_INTERNAL_SERVER_ERROR;
    }
}

static void job_fail(struct job *job, int error, const char *reason)
{
    if (*reason)
        http_fail(job->http, status_for(error), "%s", reason);
    else
        http_fail(job->http, status_for(error), "cannot take the profile: %s", strerror(-error));
    job_free(job);
}

static void collect_soon(struct web *web)
{
    if (!web->collect_timer.armed)
        loop_timer_set(&web->loop, &web->collect_timer, monotonic_ns());
}

static void job_finish(struct job *job, bool is_held, struct snapshot *snapshot,
                       int64_t deadline_ns);

static int64_t first_look_ahead_ns(const struct web *web, int64_t window_ns)
{
    const int64_t later_ns = MINIMUM(window_ns / 2, WARM_LOOK_AHEAD_NS);
    return web->namer.has_named ? MAXIMUM(later_ns, FIRST_LOOK_AHEAD_NS) : FIRST_LOOK_AHEAD_NS;
}

static void job_begin(struct job *job)
{
    struct web *const web = job->web;
    const struct profile_service *const service = web->config.service;
    struct reason why = {""};
    const int64_t now_ns = monotonic_ns();
    const int error = service->begin(service->context, &job->query.profile, &job->request, &why);
    const int64_t window_ns = service->is_past ? 0 : job->query.profile.duration_ns;
    job->due_ns = now_ns + job->query.profile.delay_ns + window_ns;
    if (error == -ERANGE && web->config.store) {
        CLEANUP(snapshot_free) struct snapshot snapshot = {0};
        job_finish(job, false, &snapshot, INT64_MAX);
        return;
    }
    if (error < 0) {
        job_fail(job, error, why.text);
        return;
    }
    if (window_ns > FIRST_LOOK_AHEAD_NS)
        loop_timer_set(&web->loop, &job->timer, now_ns + first_look_ahead_ns(web, window_ns));
    collect_soon(web);
}

/* Gaps grow with the window's age, so that a long window is looked at few times. They grow slowly
 * while there is much to find. */
static void look_ahead(void *context)
{
    struct job *const job = context;
    const bool cheap = namer_look_ahead(&job->web->namer, job->request);
    const int64_t now_ns = monotonic_ns();
    const int64_t age_ns = now_ns - (job->due_ns - job->query.profile.duration_ns);
    const int64_t gap_ns = cheap ? age_ns * LOOK_AHEAD_GROWTH : age_ns / LOOK_AHEAD_HURRY;
    int64_t next_ns = now_ns + MAXIMUM(gap_ns, FIRST_LOOK_AHEAD_NS);
    const int64_t last_ns = job->due_ns - LAST_LOOK_AHEAD_NS;
    if (next_ns > last_ns && last_ns - now_ns > LAST_LOOK_AHEAD_NS)
        next_ns = last_ns;
    if (next_ns < job->due_ns)
        loop_timer_set(&job->web->loop, &job->timer, next_ns);
}

/* With no output, answers HEAD. */
static void answer_profile(struct http_request *http, const struct query *query,
                           struct output *output)
{
    char disposition[64];
    /* Only a browser gets it. Other clients get the name that Go gives. */
    const char *const extension = query->options.format == FORMAT_PPROF ? ".pb.gz" : ".pb";
    (void)snprintf(disposition, sizeof disposition, "attachment; filename=\"%s%s%s\"",
                   query->options.type->name, query->delta_ns > 0 ? "-delta" : "",
                   assets_wanted(http) ? extension : "");
    const struct http_field attachment[] = {{"Content-Disposition", disposition}, {0}};
    const enum profile_format format = query->options.format;
    const char *const content_type = format == FORMAT_PPROF  ? PPROF_CONTENT_TYPE
                                     : format == FORMAT_OTLP ? OTLP_CONTENT_TYPE
                                                             : HTTP_PLAIN_TEXT;
    const struct http_answer head = {MHD_HTTP_OK, content_type,
                                     format_is_binary(format) ? attachment : NULL,
                                     .size_unknown = true};
    if (output)
        answer_output(http, head.content_type, head.fields, output);
    else
        http_answer(http, &head);
}

/* Only the answers that scrapers subtract from one another follow the kind's plan. */
static struct fit_plan *plan_for(struct web *web, const struct query *query)
{
    const bool is_past = web->config.service->is_past || query->profile.to_unix_ns != 0;
    const bool scraped = query->options.type->cumulative && !is_past && query->delta_ns == 0 &&
                         query->profile.pid == 0 && query->options.format == FORMAT_PPROF;
    return scraped ? &web->plans[query->profile.kind] : NULL;
}

static void job_answer(struct job *job, struct snapshot *snapshot, int64_t deadline_ns)
{
    struct web *const web = job->web;
    if (job->baseline_ns != 0)
        snapshot->duration_ns = MINIMUM(job->due_ns, monotonic_ns()) - job->baseline_ns;
    if (job->query.profile.kernel &&
        (web->config.service->is_past || job->query.profile.to_unix_ns != 0))
        snapshot_add_comment(snapshot, "the past has none of the kernel's frames: kernel=1 works "
                                       "on a new profile, with seconds");
    const int64_t own_deadline_ns =
        MAXIMUM(job->due_ns + NAMING_NS, monotonic_ns() + LATE_NAMING_NS);
    const struct attribute service = {SERVICE_NAME_ATTRIBUTE, web->config.settings->name};
    const struct render_job work = {.options = job->query.options,
                                    .snapshot = snapshot,
                                    .baseline = job->baseline_ns != 0 ? &job->baseline : NULL,
                                    .plan = plan_for(web, &job->query),
                                    .symbolizer = web->namer.symbolizer,
                                    .origin = &(struct otlp_origin){&service, .resource_count = 1},
                                    .deadline_ns = MINIMUM(deadline_ns, own_deadline_ns)};
    struct rendering rendering = {0};
    rendering.output.error = render_profile(&work, &rendering);
    web->profiles_fitted += rendering.fitted;
    web->profiles_hurried += rendering.hurried;
    if (job->query.profile.duration_ns > 0)
        web->namer.has_named = !rendering.hurried;
    answer_profile(job->http, &job->query, &rendering.output);
    job_free(job);
}

static void job_finish(struct job *job, bool is_held, struct snapshot *snapshot,
                       int64_t deadline_ns)
{
    const struct web_store *const store = job->web->config.store;
    struct reason why = {""};
    const int error =
        store ? store->complete(store->context, &job->query.profile, is_held, snapshot, &why) : 0;
    if (error < 0)
        job_fail(job, error, why.text);
    else
        job_answer(job, snapshot, deadline_ns);
}

static size_t snapshot_bytes(const struct snapshot *snapshot)
{
    return snapshot->nodes.size + snapshot->samples.size + snapshot->modules.size +
           snapshot->text.size;
}

static void job_keep_baseline(struct job *job, struct snapshot *snapshot)
{
    size_t held = 0;
    for (const struct job *each = TAILQ_FIRST(&job->web->jobs); each; each = TAILQ_NEXT(each, link))
        held += snapshot_bytes(&each->baseline);
    if (held > BASELINE_BYTES_MAX) {
        http_fail(job->http, MHD_HTTP_SERVICE_UNAVAILABLE,
                  "open deltas hold more than the limit of %d MiB", BASELINE_BYTES_MAX >> 20);
        job_free(job);
        return;
    }
    job->baseline = *snapshot;
    *snapshot = (struct snapshot){0};
    job->baseline_ns = job->due_ns;
    job->query.profile.delay_ns = MAXIMUM(job->due_ns + job->query.delta_ns - monotonic_ns(), 0);
    job_begin(job);
}

/* Returns whether the service had finished. The job may then be gone. */
static bool job_collect(struct job *job, int64_t deadline_ns)
{
    const struct profile_service *const service = job->web->config.service;
    CLEANUP(snapshot_free) struct snapshot snapshot = {0};
    const int error = service->take(service->context, job->request, &snapshot);
    if (error == -EAGAIN)
        return false;
    end_request(job);
    if (error < 0)
        job_fail(job, error, "");
    else if (job->query.delta_ns > 0 && job->baseline_ns == 0)
        job_keep_baseline(job, &snapshot);
    else
        job_finish(job, true, &snapshot, deadline_ns);
    return true;
}

static bool collect_one(struct web *web, int64_t deadline_ns)
{
    for (struct job *job = TAILQ_FIRST(&web->jobs); job; job = TAILQ_NEXT(job, link))
        if (job_collect(job, deadline_ns))
            return true;
    return false;
}

/* One at a time, so that each answer is on its way before the next is made. */
static void on_collect_timer(void *context)
{
    struct web *const web = context;
    if (collect_one(web, INT64_MAX) && !TAILQ_EMPTY(&web->jobs))
        collect_soon(web);
}

static void on_service_ready(void *context)
{
    struct web *const web = context;
    eventfd_t count;
    (void)eventfd_read(web->config.service->ready_fd, &count);
    collect_soon(web);
    namer_save_soon(&web->namer);
}

int profiles_open(struct web *web)
{
    TAILQ_INIT(&web->jobs);
    web->ready_watch = (struct loop_watch){on_service_ready, web};
    web->collect_timer = (struct loop_timer){.fire = on_collect_timer, .context = web};
    return loop_watch(&web->loop, web->config.service->ready_fd, EPOLLIN, &web->ready_watch);
}

void profiles_drain(struct web *web, int64_t deadline_ns)
{
    while (collect_one(web, deadline_ns))
        http_server_flush(web->server, 0);
}

static const char *find_parameter(const void *request, const char *name)
{
    return http_parameter(request, name);
}

static void job_start(struct web *web, struct http_request *request, const struct query *query)
{
    struct job *const job = malloc(sizeof *job);
    if (!job) {
        http_fail(request, MHD_HTTP_SERVICE_UNAVAILABLE, "out of memory");
        return;
    }
    *job = (struct job){.web = web,
                        .http = request,
                        .query = *query,
                        .timer = {.fire = look_ahead, .context = job}};
    TAILQ_INSERT_TAIL(&web->jobs, job, link);
    namer_hold(&web->namer);
    if (http_wait(request, job_free, job))
        job_begin(job);
    else
        job_free(job);
}

void route_profile(struct web *web, struct http_request *request, const struct profile_type *type)
{
    struct query query;
    struct reason why;
    const struct parameters parameters = {find_parameter, request};
    if (query_parse(type, parameters, clock_ns(CLOCK_REALTIME), &query, &why) < 0) {
        http_fail(request, MHD_HTTP_BAD_REQUEST, "%s", why.text);
        return;
    }
    if (web->config.service->is_past && query.delta_ns > 0) {
        query.profile.duration_ns = query.delta_ns;
        query.delta_ns = 0;
    }
    /* Nobody should wait to be told that a source is switched off. */
    if (!web_is_on(web, type))
        query.delta_ns = MINIMUM(query.delta_ns, 1);
    if (strcmp(request->method, "HEAD") == 0)
        answer_profile(request, &query, NULL);
    else
        job_start(web, request, &query);
}
