/* Sends each request to its route. */
#include "web/assets.h"
#include "web/page.h"
#include "web/stream_format.h"
#include "web/web.h"

#include <errno.h>
#include <microhttpd.h>
#include <string.h>

/* Exactly one of `handle`, `redirect`, `type` and `asset` is set. */
struct route {
    const char *path;
    void (*handle)(struct web *web, struct http_request *request);
    const char *redirect; /* relative, so that it holds behind a proxy's prefix */
    bool takes_post;
    const struct profile_type *type;
    const char *asset;
};

void answer_output(struct http_request *request, const char *content_type,
                   const struct http_field *fields, struct output *output)
{
    if (output->error == -EFBIG)
        http_fail(request, MHD_HTTP_SERVICE_UNAVAILABLE,
                  "the answer is over the limit of %zu MiB: leave out full=1, or ask for less",
                  OUTPUT_BYTES_MAX / MIB);
    else if (output->error < 0)
        http_fail(request, MHD_HTTP_SERVICE_UNAVAILABLE, "out of memory");
    else
        http_answer(request, &(struct http_answer){MHD_HTTP_OK, content_type, fields,
                                                   .body = &output->bytes});
    output_free(output);
}

static void route_index(struct web *web, struct http_request *request)
{
    if (!assets_wanted(request) || !assets_answer(request, ""))
        route_text_index(web, request);
}

static void route_command_line(struct web *web, struct http_request *request)
{
    /* As in Go, NUL separates the arguments and does not end the last. */
    struct output output = {0};
    output_bytes(&output, web->config.command_line, MAXIMUM(web->config.command_line_size, 1) - 1);
    /* A browser would show NUL as a box, or take the answer for a binary file. */
    char *const text = output.bytes.data;
    for (size_t i = 0, size = assets_wanted(request) ? output.bytes.size : 0; i < size; i++)
        if (text[i] == '\0')
            text[i] = ' ';
    answer_output(request, HTTP_PLAIN_TEXT, (const struct http_field[]){{"Vary", "Accept"}, {0}},
                  &output);
}

/* Beside these there are the profile types and the pages' files. */
static const struct route routes[] = {
    {ROUTE_PREFIX, .handle = route_index},
    {ROUTE_PREFIX "cmdline", .handle = route_command_line},
    {ROUTE_PREFIX "symbol", .handle = route_symbol, .takes_post = true},
    {ROUTE_PREFIX "status", .handle = route_status},
    {ROUTE_PREFIX "timeline", .handle = route_timeline},
    {STREAM_PATH, .handle = route_stream},
    {"/metrics", .handle = route_metrics},
    {"/", .redirect = "debug/pprof/"},
    {"/debug/pprof", .redirect = "pprof/"},
    {ROUTE_PREFIX "ui/", .redirect = "../ui"},
};

static bool find_route(const struct web *web, const char *path, struct route *route)
{
    for (size_t i = 0; i < COUNT_OF(routes); i++) {
        *route = routes[i];
        if (strcmp(path, route->path) == 0)
            return true;
    }
    if (strcmp(path, "/debug/fgprof") == 0)
        path = ROUTE_PREFIX "wall";
    if (strncmp(path, ROUTE_PREFIX, strlen(ROUTE_PREFIX)) != 0)
        return false;
    const char *const name = path + strlen(ROUTE_PREFIX);
    for (size_t i = 0; i < PROFILE_TYPE_COUNT; i++) {
        *route = (struct route){.type = &web_types(web)[i]};
        if (web_serves(web, route->type) && strcmp(name, route->type->name) == 0)
            return true;
    }
    *route = (struct route){.asset = name};
    struct page_asset asset;
    return page_find(name, &asset);
}

static bool check_method(struct http_request *request, const struct route *route)
{
    const char *const method = request->method;
    if (strcmp(method, "GET") == 0 || strcmp(method, "HEAD") == 0 ||
        (route->takes_post && strcmp(method, "POST") == 0))
        return true;
    const char *const allowed = route->takes_post ? "GET, HEAD, POST" : "GET, HEAD";
    CLEANUP(output_free) struct output output = {0};
    output_format(&output, "this route takes only %s\n", allowed);
    http_answer(request, &(struct http_answer){MHD_HTTP_METHOD_NOT_ALLOWED, HTTP_PLAIN_TEXT,
                                               (const struct http_field[]){{"Allow", allowed}, {0}},
                                               .body = &output.bytes});
    return false;
}

void routes_handle(void *context, struct http_request *request)
{
    struct web *const web = context;
    struct route route;
    if (!find_route(web, request->path, &route)) {
        http_fail(request, MHD_HTTP_NOT_FOUND,
                  "there is no route %.100s: " ROUTE_PREFIX " lists them", request->path);
        return;
    }
    if (!check_method(request, &route))
        return;
    if (route.handle)
        route.handle(web, request);
    else if (route.redirect)
        http_redirect(request, route.redirect);
    else if (route.type)
        route_profile(web, request, route.type);
    else
        assets_answer(request, route.asset);
}
