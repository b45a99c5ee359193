#include "daemon/top/url.h"

#include "collector/base/clock.h"
#include "collector/base/explain.h"
#include "collector/base/parse.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define ROUTES "/debug/pprof"
enum { URL_MAX = 8192, PARAMETER_MAX = 1024, ROUTE_DEFAULT_SECONDS = 30 };

static void free_part(char **part)
{
    curl_free(*part);
}

/* Null if it has none. */
static char *get_part(CURLU *url, CURLUPart which)
{
    char *part = NULL;
    return curl_url_get(url, which, &part, 0) == CURLUE_OK ? part : NULL;
}

static int set_server(const char *source, struct profile_url *url, struct reason *why)
{
    char typed[URL_MAX], text[URL_MAX + 16];
    struct listen_address address;
    struct stat status;
    if (parse_text(source, typed, sizeof typed) < 0)
        return explain(why, -EINVAL, "a URL has at most %d bytes", URL_MAX - 1);
    (void)snprintf(text, sizeof text, "%s%s", stat(source, &status) == 0 ? "unix:" : "", typed);
    if (listen_address_parse(text, &address, why) == 0) {
        const char *const path = listen_address_path(&address);
        listen_address_format(&address, url->server);
        (void)snprintf(url->socket_path, sizeof url->socket_path, "%s", path ? path : "");
        (void)snprintf(text, sizeof text, "http://%s", path ? "localhost" : url->server);
    } else if (parse_after_prefix(text, "unix:") || !typed[strspn(typed, "0123456789:")]) {
        return -EINVAL;
    } else if (!parse_after_prefix(typed, "http://") && !parse_after_prefix(typed, "https://")) {
        if (strstr(typed, "://") == typed + strcspn(typed, ":/"))
            return explain(why, -EINVAL, "a URL must begin with http:// or https://");
        (void)snprintf(text, sizeof text, "http://%s%s", typed[0] == ':' ? "localhost" : "", typed);
    }
    if (curl_url_set(url->url, CURLUPART_URL, text, 0) != CURLUE_OK)
        return explain(why, -EINVAL, "\"%.200s\" is not a file, a store, an address or a URL",
                       strchr(typed, '@') ? strrchr(typed, '@') + 1 : typed);
    CLEANUP(free_part) char *host = get_part(url->url, CURLUPART_HOST);
    CLEANUP(free_part) char *port = get_part(url->url, CURLUPART_PORT);
    if (!host)
        return explain(why, -EINVAL, "the URL has no host");
    if (!url->server[0])
        (void)snprintf(url->server, sizeof url->server, "%s%s%s", host, port ? ":" : "",
                       port ? port : "");
    (void)snprintf(text, sizeof text, "%s:1", host);
    url->is_local =
        listen_address_parse(text, &address, why) == 0 && listen_address_is_local(&address);
    return 0;
}

/* Removes `ending` if the text has it. */
static bool cut_ending(char *text, const char *ending)
{
    const size_t size = strlen(text), cut = strlen(ending);
    const bool has_it = size >= cut && strcmp(text + size - cut, ending) == 0;
    if (has_it)
        text[size - cut] = '\0';
    return has_it;
}

/* A folder, the index or the page stands for the server. Any other path is a profile's own. The
 * type is null for one that is no route. */
static bool set_route(const struct top_request *request, CURLU *url,
                      const struct profile_type **type)
{
    CLEANUP(free_part) char *given = get_part(url, CURLUPART_PATH);
    if (!given)
        return false;
    const bool is_folder = cut_ending(given, "/");
    if (!cut_ending(given, ROUTES) && !cut_ending(given, ROUTES "/ui") && !is_folder) {
        *type = profile_type_named(cut_ending(given, "/debug/fgprof") ? "wall" : basename(given));
        return true;
    }
    *type = request->type ? request->type : profile_type_of_kind(PROFILE_CPU);
    char path[URL_MAX + 64];
    (void)snprintf(path, sizeof path, "%s" ROUTES "/%s", given, (*type)->name);
    return curl_url_set(url, CURLUPART_PATH, path, 0) == CURLUE_OK;
}

/* Copies a parameter's value, if the URL has it. */
static bool find_parameter(CURLU *url, const char *name, char value[PARAMETER_MAX])
{
    CLEANUP(free_part) char *query = get_part(url, CURLUPART_QUERY);
    for (char *rest = query, *each; (each = strsep(&rest, "&"));)
        if (strcmp(strsep(&each, "="), name) == 0 && each && *each) {
            (void)snprintf(value, PARAMETER_MAX, "%s", each);
            return true;
        }
    return false;
}

static bool add_parameter(CURLU *url, const char *name, const char *value)
{
    char text[PARAMETER_MAX];
    if (!value || find_parameter(url, name, text))
        return true;
    (void)snprintf(text, sizeof text, "%s=%s", name, value);
    return curl_url_set(url, CURLUPART_QUERY, text, CURLU_APPENDQUERY | CURLU_URLENCODE) ==
           CURLUE_OK;
}

static bool has_past_window(CURLU *url)
{
    char value[PARAMETER_MAX];
    return find_parameter(url, "from", value) || find_parameter(url, "to", value);
}

static bool add_window(const struct top_request *request, const struct profile_type *type,
                       CURLU *url)
{
    char seconds[PARAMETER_MAX];
    if (has_past_window(url) ||
        (find_parameter(url, "seconds", seconds) && !request->from && !request->to))
        return true;
    int64_t duration_ns = request->duration_ns;
    if (duration_ns == 0 && request->to && !request->from && type &&
        strcmp(type->name, "heap") != 0)
        duration_ns = PAST_WINDOW_SECONDS * SECOND_NS;
    /* Go's servers take only a whole number, with no point. */
    (void)snprintf(seconds, sizeof seconds, "%.*f", duration_ns % SECOND_NS ? 9 : 0,
                   (double)duration_ns / SECOND_NS);
    return add_parameter(url, "from", request->from) && add_parameter(url, "to", request->to) &&
           add_parameter(url, "seconds", duration_ns > 0 ? seconds : NULL);
}

static int64_t expected_wait_ns(const struct profile_type *type, CURLU *url)
{
    char seconds[PARAMETER_MAX];
    int64_t wait_ns = 0;
    if (has_past_window(url))
        return 0;
    if (find_parameter(url, "seconds", seconds))
        (void)parse_duration(seconds, &wait_ns);
    return wait_ns == 0 && type && type->windowed ? ROUTE_DEFAULT_SECONDS * SECOND_NS : wait_ns;
}

int profile_url_make(const struct top_request *request, struct profile_url *url, struct reason *why)
{
    url->url = curl_url();
    if (!url->url)
        return explain(why, -ENOMEM, "out of memory");
    const int error = set_server(request->source, url, why);
    if (error < 0)
        return error;
    const struct profile_type *type = NULL;
    if (!set_route(request, url->url, &type) || !add_window(request, type, url->url) ||
        !add_parameter(url->url, "target", request->target) ||
        !add_parameter(url->url, "full", type ? "1" : NULL))
        return explain(why, -EINVAL, "cannot make the profile's URL");
    url->wait_ns = expected_wait_ns(type, url->url);
    return 0;
}

void profile_url_free(struct profile_url *url)
{
    curl_url_cleanup(url->url);
    url->url = NULL;
}
