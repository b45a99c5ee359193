/* Names from the host reach these pages, so the policy lets nothing run but our own files. */
#include "web/assets.h"

#include "web/page.h"

#include <microhttpd.h>
#include <string.h>

static const struct http_field page_fields[] = {
    {"Content-Security-Policy",
     "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
     "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"},
    {"Referrer-Policy", "no-referrer"},
    {"Vary", "Accept"},
    {0},
};

bool assets_wanted(const struct http_request *request)
{
    const char *const accept = http_header(request, "Accept");
    return accept && strcasestr(accept, "text/html");
}

bool assets_answer(struct http_request *request, const char *path)
{
    return assets_answer_as(request, path, MHD_HTTP_OK);
}

bool assets_answer_as(struct http_request *request, const char *path, unsigned status)
{
    struct page_asset asset;
    if (!page_find(path, &asset))
        return false;
    struct buffer body = {0};
    if (buffer_append(&body, asset.bytes, asset.size) < 0)
        http_fail(request, MHD_HTTP_SERVICE_UNAVAILABLE, "out of memory");
    else
        http_answer(request,
                    &(struct http_answer){status, asset.content_type, page_fields, .body = &body});
    return true;
}
