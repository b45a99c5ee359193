/* A service may belong to any user, while a client trusts the daemon. So requests are written
 * afresh, without the daemon's token, and an answer is reduced to data that a browser won't run. */
#include "daemon/serve/proxy.h"

#include "collector/base/clock.h"
#include "collector/base/parse.h"
#include "daemon/serve/renamed_answer.h"
#include "web/assets.h"
#include "web/escape.h"
#include "web/query.h"

#include <errno.h>
#include <microhttpd.h>
#include <stdio.h>
#include <string.h>

enum {
    GRACE_SECONDS = 30, /* for a service to answer, beyond the time that it is asked to record */
    RECORDING_SECONDS_DEFAULT = 30,
    RECORDING_SECONDS_MAX = 3600,
    LIST_FRESH_SECONDS = 1,
};

/* A waiting request, and what to cancel if its client leaves. */
struct passage {
    struct http_request *request;
    struct exchange *exchange;
    struct namer *namer; /* or null */
    bool withheld_token;
};

const char *proxy_public_address(const struct http_request *request, char room[LISTEN_TEXT_MAX])
{
    static const char *const headers[] = {"X-Forwarded-Host", "Host"};
    for (size_t i = 0; i < COUNT_OF(headers); i++)
        if (is_plain_address(http_header(request, headers[i])))
            return http_header(request, headers[i]);
    struct listen_address own = {.size = sizeof own.socket};
    if (getsockname(request->fd, (struct sockaddr *)&own.socket, &own.size) < 0 ||
        listen_address_path(&own))
        return "localhost";
    listen_address_format(&own, room);
    return room;
}

static void refuse_target(const struct catalog *catalog, struct http_request *request,
                          const char *target)
{
    enum { EXAMPLES_MAX = 8 };
    CLEANUP(output_free) struct output list = {0};
    for (size_t i = 0; i < MINIMUM(catalog->count, EXAMPLES_MAX); i++) {
        char example[TARGET_MAX];
        service_target(&catalog->services[i], example);
        output_format(&list, "%s%s", i ? ", " : "", example);
    }
    output_string(&list, catalog->count > EXAMPLES_MAX ? ", and more in /targets" : "");
    output_bytes(&list, "", 1);
    const char *running = catalog->count > 0 && !list.error ? list.bytes.data : "none";
    const char *const listed = catalog->disk ? "known" : "running";
    if (target[0])
        http_fail(request, MHD_HTTP_NOT_FOUND, "target \"%.100s\" is not %s; %s: %s", target,
                  listed, listed, running);
    else
        http_fail(request, MHD_HTTP_BAD_REQUEST, "add target=NAME to the query; %s: %s", listed,
                  running);
}

static void read_target(const struct http_request *request, char target[TARGET_MAX])
{
    const char *given = http_parameter(request, "target");
    if (!given || parse_text(given, target, TARGET_MAX) < 0)
        snprintf(target, TARGET_MAX, "%s", given ? given : "");
}

static const struct service *find_target(struct catalog *catalog, struct http_request *request,
                                         bool trust_list)
{
    char target[TARGET_MAX];
    read_target(request, target);
    const struct service *service = trust_list ? catalog_find(catalog, target) : NULL;
    if (service)
        return service;
    struct reason why;
    if (catalog_scan(catalog, &why) < 0) {
        http_fail(request, MHD_HTTP_SERVICE_UNAVAILABLE, "%s", why.text);
        return NULL;
    }
    service = catalog_find(catalog, target);
    if (!service)
        refuse_target(catalog, request, target);
    return service;
}

bool proxy_knows_target(struct proxy *proxy, const struct http_request *request)
{
    char target[TARGET_MAX];
    read_target(request, target);
    struct reason unused; /* forwarding the request reports it */
    return catalog_scan(proxy->catalog, &unused) == 0 && catalog_find(proxy->catalog, target);
}

static const char *find_parameter(const void *request, const char *name)
{
    return http_parameter(request, name);
}

/* The earliest time that a request is about, or INT64_MAX if that is the present or is malformed.
 * `end_ns` is left as it is unless the request has `to`. */
static int64_t window_start_ns(const struct http_request *request, int64_t *end_ns)
{
    struct timeline_query range;
    struct reason unused; /* the service reports it */
    if (query_parse_timeline((struct parameters){find_parameter, request}, clock_ns(CLOCK_REALTIME),
                             &range, &unused) < 0)
        return INT64_MAX;
    if (range.to_unix_ns != 0)
        *end_ns = range.to_unix_ns;
    if (range.from_unix_ns != 0)
        return range.from_unix_ns;
    const char *const seconds = http_parameter(request, "seconds");
    int64_t length_ns = 0;
    if (seconds)
        parse_duration(seconds, &length_ns);
    if (range.to_unix_ns == 0 && length_ns == 0 && !strstr(request->path, "threads") &&
        !strstr(request->path, "goroutine") &&
        query_names_trace((struct parameters){find_parameter, request}))
        return 1;
    return range.to_unix_ns != 0 ? range.to_unix_ns - length_ns : INT64_MAX;
}

/* A live service answers for itself, unless the store has more of what is asked for. */
static bool answer_from_store(const struct proxy *proxy, struct http_request *request,
                              const struct service *service)
{
    int64_t held_since_ns = INT64_MAX;
    bool is_current = false;
    if (!service->is_past) {
        if (!proxy->subscriptions)
            return false;
        held_since_ns = subscriptions_held_since_ns(proxy->subscriptions, service, &is_current);
        int64_t end_ns = INT64_MAX;
        const int64_t start_ns = window_start_ns(request, &end_ns);
        /* Whatever its range, a timeline tells the oldest time that is held. */
        const bool is_timeline = strcmp(request->path, ROUTE_PREFIX "timeline") == 0;
        if (!(is_timeline && is_current) && start_ns >= held_since_ns)
            return false;
        /* The store lacks the present run. */
        if (!is_current && end_ns > held_since_ns)
            return false;
    }
    char name[TARGET_MAX];
    service_stored_name(service, name);
    struct stored_service stored;
    struct reason why;
    const int error =
        disk_find_service(proxy->catalog->disk, service->file.st_uid, name, &stored, &why);
    const bool has_earlier_run =
        error == 0 && is_current && stored.first_unix_ns < stored.last_run.start_unix_ns;
    if (!service->is_past && !has_earlier_run &&
        (error < 0 || stored.first_unix_ns >= held_since_ns - SECOND_NS))
        return false;
    if (error < 0)
        http_fail(request, error == -ESRCH ? MHD_HTTP_NOT_FOUND : MHD_HTTP_SERVICE_UNAVAILABLE,
                  "%s", why.text);
    else if (proxy->subscriptions && strcmp(request->path, "/metrics") == 0)
        http_fail(request, MHD_HTTP_NOT_FOUND, "target \"%s\" is not running", name);
    else
        archive_answer(proxy->archive, &stored, request);
    return true;
}

/* Fails once it has answered the request. A recent list saves a scan, unless it turns out that the
 * service has restarted since. */
static int connect_target(const struct proxy *proxy, struct http_request *request,
                          const struct service **found)
{
    struct catalog *catalog = proxy->catalog;
    bool trust_list = monotonic_ns() - catalog->scanned_ns < LIST_FRESH_SECONDS * SECOND_NS;
    for (;; trust_list = false) {
        const struct service *service = find_target(catalog, request, trust_list);
        if (!service)
            return -ENOENT;
        if (service->is_past && trust_list)
            continue;
        if (answer_from_store(proxy, request, service))
            return -EALREADY;
        struct reason why;
        if (relay_admit(proxy->relay, service, &why) < 0) {
            http_fail(request, MHD_HTTP_SERVICE_UNAVAILABLE, "%s", why.text);
            return -EBUSY;
        }
        const int fd = service_connect(catalog->directory_fd, service);
        *found = service;
        if (fd < 0 && trust_list)
            continue;
        if (fd < 0)
            http_fail(request, MHD_HTTP_BAD_GATEWAY, "cannot connect to %s: %s", service->name,
                      fd == -EAGAIN ? "its queue is full; it may be stopped" : strerror(-fd));
        return fd;
    }
}

static void write_request(const struct proxy *proxy, const struct http_request *request,
                          struct output *output)
{
    escape_url(output, request->method, "");
    output_string(output, " ");
    escape_url(output, request->path, "/");
    output_string(output, "?");
    escape_url(output, request->query, "%&+=/:,");
    char room[LISTEN_TEXT_MAX];
    output_format(output, " HTTP/1.0\r\nHost: %s\r\nContent-Length: %zu\r\n",
                  proxy_public_address(request, room), request->body_size);
    const char *credentials = proxy->has_token ? NULL : http_header(request, "Authorization");
    if (credentials && !strpbrk(credentials, "\r\n"))
        output_format(output, "Authorization: %s\r\n", credentials);
    output_string(output, assets_wanted(request) ? "Accept: text/html\r\n\r\n" : "\r\n");
    output_bytes(output, request->body, request->body_size);
}

static int64_t patience_for(const struct http_request *request)
{
    static const char *const recorders[] = {"profile", "wall", "fgprof"};
    int64_t recording_ns = 0;
    const char *seconds = http_parameter(request, "seconds");
    if (seconds)
        parse_duration(seconds, &recording_ns);
    for (size_t i = 0; i < COUNT_OF(recorders) && recording_ns == 0; i++)
        if (strcmp(basename(request->path), recorders[i]) == 0)
            recording_ns = RECORDING_SECONDS_DEFAULT * SECOND_NS;
    return MINIMUM(recording_ns, RECORDING_SECONDS_MAX * SECOND_NS) + GRACE_SECONDS * SECOND_NS;
}

static void on_hang_up(void *context)
{
    struct passage *passage = context;
    relay_cancel(passage->exchange);
    free(passage);
}

void proxy_forward(struct proxy *proxy, struct http_request *request)
{
    const struct service *service = NULL;
    CLEANUP(close_fd) int fd = connect_target(proxy, request, &service);
    if (fd < 0)
        return;
    struct passage *passage = calloc(1, sizeof *passage);
    CLEANUP(output_free) struct output output = {0};
    write_request(proxy, request, &output);
    if (passage && !output.error) {
        *passage = (struct passage){
            .request = request, .namer = proxy->namer, .withheld_token = proxy->has_token};
        passage->exchange = relay_start(proxy->relay, service, take_fd(&fd), &output.bytes,
                                        patience_for(request), passage);
    }
    if (!passage || !passage->exchange) {
        free(passage);
        http_fail(request, MHD_HTTP_SERVICE_UNAVAILABLE, "out of memory");
    } else if (!http_wait(request, on_hang_up, passage)) {
        on_hang_up(passage);
    }
}

static const char *harmless_type(const char *claimed)
{
    static const char *const types[] = {"application/octet-stream", "application/json",
                                        OTLP_CONTENT_TYPE, "text/plain"};
    for (size_t i = 0; claimed && i < COUNT_OF(types); i++) {
        const char *rest = parse_after_prefix(claimed, types[i]);
        /* After a comma, browsers take the last type. */
        if (rest && (rest[0] == '\0' || rest[0] == ';') && !strchr(rest, ','))
            return claimed;
    }
    return HTTP_PLAIN_TEXT;
}

static void pass_back(const struct passage *passage, const struct answer *answer)
{
    struct http_request *const request = passage->request;
    struct http_field fields[ANSWER_HEADER_COUNT + 1] = {
        {"Content-Security-Policy", "sandbox; default-src 'none'"}};
    size_t count = 1;
    for (size_t i = 0; i < ANSWER_HEADER_COUNT; i++)
        if (i != ANSWER_CONTENT_TYPE && answer->headers[i])
            fields[count++] = (struct http_field){answer_header_names[i], answer->headers[i]};
    struct buffer body = {0};
    const bool is_renamed = passage->namer && answer->status == MHD_HTTP_OK &&
                            answer_rename(answer->body, answer->body_size, passage->namer, &body);
    if (!is_renamed && answer->body_size > 0 &&
        buffer_append(&body, answer->body, answer->body_size) < 0) {
        http_fail(request, MHD_HTTP_SERVICE_UNAVAILABLE, "out of memory");
        return;
    }
    http_answer(request, &(struct http_answer){
                             .status = answer->status,
                             .content_type = harmless_type(answer->headers[ANSWER_CONTENT_TYPE]),
                             .fields = fields,
                             .body = &body,
                             .size_unknown = strcmp(request->method, "HEAD") == 0,
                         });
}

void proxy_on_answer(void *client, const struct answer *answer, int error, const struct reason *why)
{
    CLEANUP(free_pointer) struct passage *passage = client;
    if (!answer)
        http_fail(passage->request,
                  error == -ETIMEDOUT ? MHD_HTTP_GATEWAY_TIMEOUT : MHD_HTTP_BAD_GATEWAY, "%s",
                  why->text);
    else if (answer->status == MHD_HTTP_UNAUTHORIZED && passage->withheld_token)
        http_fail(passage->request, MHD_HTTP_BAD_GATEWAY,
                  "the service has a token of its own, and the daemon never passes on its token: "
                  "start the service without --token-file");
    else
        pass_back(passage, answer);
}
