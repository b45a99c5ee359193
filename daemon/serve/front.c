/* Answers for the list of services and for the pages, which are never taken from a service since
 * they would run with the daemon's origin. Everything else is passed on. */
#include "daemon/serve/front.h"

#include "daemon/serve/listing.h"
#include "daemon/serve/proxy.h"
#include "web/assets.h"
#include "web/metrics.h"
#include "web/stream_format.h"

#include <microhttpd.h>
#include <string.h>

static const char PREFIX[] = "/debug/pprof/";

/* Empties `output`. */
static void answer_text(struct http_request *request, const char *content_type,
                        struct output *output)
{
    static const struct http_field fields[] = {
        {"Content-Security-Policy", "default-src 'none'; script-src 'self'; style-src 'self'; "
                                    "img-src 'self'; frame-ancestors 'none'"},
        {0}};
    if (output->error)
        http_fail(request, MHD_HTTP_SERVICE_UNAVAILABLE, "out of memory");
    else
        http_answer(request, &(struct http_answer){MHD_HTTP_OK, content_type, fields,
                                                   .body = &output->bytes});
    output_free(output);
}

/* The front page with links from `page_base`, or /targets if that is null. */
static void answer_list(struct catalog *catalog, struct http_request *request,
                        const char *page_base)
{
    struct reason why;
    if (catalog_scan(catalog, &why) < 0) {
        http_fail(request, MHD_HTTP_SERVICE_UNAVAILABLE, "%s", why.text);
        return;
    }
    struct output output = {0};
    char room[LISTEN_TEXT_MAX];
    if (page_base)
        listing_write_page(&output, catalog, page_base);
    else
        listing_write_targets(&output, catalog, proxy_public_address(request, room));
    answer_text(request, page_base ? "text/html; charset=utf-8" : "application/json", &output);
}

static bool has_target(struct catalog *catalog, const struct http_request *request)
{
    struct reason unused; /* the list reports it */
    return http_parameter(request, "target") ||
           (!catalog->path && catalog_scan(catalog, &unused) == 0 && catalog_find(catalog, ""));
}

/* `name` follows the prefix. False if the request is a service's to answer. */
static bool answer_page(struct proxy *proxy, struct http_request *request, const char *name)
{
    const bool is_index = name[0] == '\0', is_page = is_index || strcmp(name, "ui") == 0;
    if (is_page && !has_target(proxy->catalog, request))
        answer_list(proxy->catalog, request, "./");
    else if (is_index && !assets_wanted(request))
        return false;
    else if (is_page && !proxy_knows_target(proxy, request))
        return assets_wanted(request) && assets_answer_as(request, name, MHD_HTTP_NOT_FOUND);
    else if (strcmp(name, "ui/") == 0)
        http_redirect(request, "../ui");
    else
        return assets_answer(request, name);
    return true;
}

static bool answer_own(struct proxy *proxy, struct http_request *request)
{
    const char *path = request->path;
    if (strcmp(path, "/targets") == 0)
        answer_list(proxy->catalog, request, NULL);
    else if (strcmp(path, "/") == 0 && has_target(proxy->catalog, request))
        http_redirect(request, PREFIX + 1);
    else if (strcmp(path, "/") == 0)
        answer_list(proxy->catalog, request, PREFIX + 1);
    else if (strcmp(path, "/metrics") == 0 && proxy->figures && !http_parameter(request, "target"))
        metrics_answer_figures(proxy->figures, request);
    else if (strcmp(path, "/debug/pprof") == 0)
        http_redirect(request, "pprof/");
    else if (strcmp(path, STREAM_PATH) == 0)
        http_fail(request, MHD_HTTP_NOT_FOUND, "this route is only for the daemon's own use");
    else
        return strncmp(path, PREFIX, strlen(PREFIX)) == 0 &&
               answer_page(proxy, request, path + strlen(PREFIX));
    return true;
}

void front_handle(void *context, struct http_request *request)
{
    struct proxy *proxy = context;
    const bool only_reads =
        strcmp(request->method, "GET") == 0 || strcmp(request->method, "HEAD") == 0;
    if (only_reads && answer_own(proxy, request))
        return;
    if (strncmp(request->path, "/debug/", strlen("/debug/")) == 0 ||
        strcmp(request->path, "/metrics") == 0)
        proxy_forward(proxy, request);
    else
        http_fail(request, MHD_HTTP_NOT_FOUND,
                  "there is no route %.10s %.100s: / lists the services", request->method,
                  request->path);
}
