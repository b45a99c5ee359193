/* The table by which the web module is known, and the life of its server. */
#include "web/web.h"

#include "collector/base/explain.h"
#include "collector/symbol/deadline.h"

#include <errno.h>
#include <malloc.h>

static void web_destroy(struct web *web)
{
    if (!web)
        return;
    http_server_free(web->server);
    namer_close(&web->namer);
    loop_close(&web->loop);
    for (size_t i = 0; i < PROFILE_KIND_COUNT; i++)
        fit_plan_free(&web->plans[i]);
    free(web);
    malloc_trim(0);
}

static int web_start(struct web *web, struct reason *why)
{
    debug_cache_locate(web->config.settings);
    int error = loop_open(&web->loop);
    if (error == 0)
        error = namer_open(&web->namer, &web->loop, web->config.service);
    if (error == 0)
        error = profiles_open(web);
    if (error < 0)
        return explain_errno(why, error, "cannot start the HTTP server");
    const struct http_config config = {.listener = web->config.listener,
                                       .token = web->config.token,
                                       .waiting_max = OPEN_REQUESTS_MAX,
                                       .connections_max = CONNECTIONS_MAX,
                                       .handle = routes_handle,
                                       .context = web};
    return http_server_new(&web->loop, &config, &web->server, why);
}

static int web_create(const struct web_config *config, struct web **web, struct reason *why)
{
    struct web *const made = malloc(sizeof *made);
    if (!made)
        return explain_errno(why, -ENOMEM, "cannot start the HTTP server");
    *made = (struct web){.config = *config, .loop = {.epoll_fd = -1, .interrupt_fd = -1}};
    const int error = web_start(made, why);
    if (error < 0)
        web_destroy(made);
    else
        *web = made;
    return error;
}

static void web_run(struct web *web)
{
    loop_run(&web->loop);
}

static void web_interrupt(struct web *web)
{
    loop_interrupt(&web->loop);
}

static void web_drain(struct web *web, int64_t timeout_ns)
{
    const int64_t start_ns = monotonic_ns();
    profiles_drain(web, start_ns + timeout_ns / 2);
    streams_drain(web, start_ns + timeout_ns);
    http_server_flush(web->server, start_ns + timeout_ns);
}

static int web_write_profile(const struct profile_service *service, const struct snapshot *snapshot,
                             int fd)
{
    const struct profile_type *const type = profile_type_of_kind(snapshot->kind);
    if (!type)
        return -EINVAL;
    struct symbolizer *const symbolizer = symbolizer_new(service->open_module, service->context);
    if (!symbolizer)
        return -ENOMEM;
    const struct render_job job = {.options.type = type,
                                   .snapshot = snapshot,
                                   .symbolizer = symbolizer,
                                   .deadline_ns = monotonic_ns() + UNHURRIED_NAMING_NS};
    struct rendering rendering = {0};
    int error = render_profile(&job, &rendering);
    symbolizer_free(symbolizer);
    malloc_trim(0);
    if (error == 0)
        error = buffer_write(&rendering.output.bytes, fd);
    output_free(&rendering.output);
    return error;
}

const struct web_module pprofd_web_module = {
    .create = web_create,
    .run = web_run,
    .interrupt = web_interrupt,
    .set_hurry = deadline_set_hurry,
    .drain = web_drain,
    .destroy = web_destroy,
    .write_profile = web_write_profile,
};
