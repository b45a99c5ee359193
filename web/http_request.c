/* One request's life: the guard, its body, the handler, perhaps a wait, and the answer. */
#include "web/connection.h"

#include "collector/base/explain.h"
#include "collector/base/parse.h"
#include "proto/output.h"
#include "web/guard.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define BODY_TOO_LARGE "the request's body is over the limit of %d bytes"

const char *http_header(const struct http_request *request, const char *name)
{
    const struct connection *const connection = (const struct connection *)request;
    return MHD_lookup_connection_value(connection->library, MHD_HEADER_KIND, name);
}

const char *http_parameter(const struct http_request *request, const char *name)
{
    const struct connection *const connection = (const struct connection *)request;
    const char *value;
    if (MHD_lookup_connection_value_n(connection->library, MHD_GET_ARGUMENT_KIND, name,
                                      strlen(name), &value, NULL) != MHD_YES)
        return NULL;
    return value ? value : "1";
}

static void free_body(void *body)
{
    buffer_free(body);
    free(body);
}

static ssize_t read_nothing(void *context, uint64_t position, char *bytes, size_t size)
{
    (void)context, (void)position, (void)bytes, (void)size;
    return MHD_CONTENT_READER_END_OF_STREAM;
}

static struct MHD_Response *response_new(const struct http_answer *answer)
{
    if (answer->size_unknown) {
        struct MHD_Response *const response =
            MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, 1, read_nothing, NULL, NULL);
        if (response)
            MHD_set_response_options(response, MHD_RF_HTTP_VERSION_1_0_ONLY, MHD_RO_END);
        return response;
    }
    struct buffer *const body = calloc(1, sizeof *body);
    if (!body)
        return NULL;
    if (answer->body) {
        *body = *answer->body;
        *answer->body = (struct buffer){0};
    }
    struct MHD_Response *const response = MHD_create_response_from_buffer_with_free_callback_cls(
        body->size, body->data, free_body, body);
    if (!response)
        free_body(body);
    return response;
}

static void add_headers(struct MHD_Response *response, const struct http_answer *answer)
{
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    MHD_add_response_header(response, "Cache-Control", "no-store");
    if (answer->content_type)
        MHD_add_response_header(response, "Content-Type", answer->content_type);
    for (const struct http_field *field = answer->fields; field && field->name; field++)
        MHD_add_response_header(response, field->name, field->value);
    if (answer->status >= MHD_HTTP_BAD_REQUEST && !MHD_get_response_header(response, "X-Go-Pprof"))
        MHD_add_response_header(response, "X-Go-Pprof", "1");
}

void http_answer(struct http_request *request, const struct http_answer *answer)
{
    struct connection *const connection = (struct connection *)request;
    struct http_server *const server = connection->server;
    connection->answer_size = answer->body ? answer->body->size : 0;
    connection->status = answer->status;
    connection->response = response_new(answer);
    if (connection->response)
        add_headers(connection->response, answer);
    if (answer->body)
        buffer_free(answer->body);
    if (answer->status < HTTP_STATUS_LIMIT)
        server->figures.answers[answer->status]++;
    connection_enter(connection, CONNECTION_SENDING);
    if (connection->suspended) {
        connection->suspended = false;
        MHD_resume_connection(connection->library);
        server_wake(server);
    }
    server_limit_memory(server, connection);
}

/* Lines quote what the client sent and what services are called, and end up on terminals. */
static void answer_line(struct http_request *request, unsigned status, const char *line,
                        const struct http_field *fields)
{
    struct output body = {0};
    output_name(&body, line, TEXT_LINE);
    output_string(&body, "\n");
    http_answer(request,
                &(struct http_answer){status, HTTP_PLAIN_TEXT, fields, .body = &body.bytes});
}

void http_fail(struct http_request *request, unsigned status, const char *format, ...)
{
    struct reason line;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(line.text, sizeof line.text, format, arguments);
    va_end(arguments);
    const struct http_field *fields = NULL;
    static const struct http_field challenge[] = {
        {"WWW-Authenticate", "Basic realm=\"pprofd\", charset=\"UTF-8\""},
        {"WWW-Authenticate", "Bearer realm=\"pprofd\""},
        {0}};
    static const struct http_field retry[] = {{"Retry-After", "1"}, {0}};
    if (status == MHD_HTTP_UNAUTHORIZED)
        fields = challenge;
    else if (status == MHD_HTTP_SERVICE_UNAVAILABLE)
        fields = retry;
    answer_line(request, status, line.text, fields);
}

void http_redirect(struct http_request *request, const char *path)
{
    CLEANUP(free_pointer) char *location = NULL;
    if (asprintf(&location, "%s%s%s", path, *request->query ? "?" : "", request->query) < 0) {
        location = NULL;
        http_fail(request, MHD_HTTP_SERVICE_UNAVAILABLE, "out of memory");
        return;
    }
    answer_line(request, MHD_HTTP_TEMPORARY_REDIRECT, path,
                (const struct http_field[]){{"Location", location}, {0}});
}

bool http_wait(struct http_request *request, void (*abandon)(void *context), void *context)
{
    struct connection *const connection = (struct connection *)request;
    const unsigned limit = connection->server->config.waiting_max;
    if (connection->server->figures.waiting >= limit) {
        http_fail(request, MHD_HTTP_SERVICE_UNAVAILABLE,
                  "the limit of %u open requests was reached", limit);
        return false;
    }
    connection->abandon = abandon;
    connection->abandon_context = context;
    connection_enter(connection, CONNECTION_WAITING);
    return true;
}

void request_abandon(struct connection *connection)
{
    connection->abandon(connection->abandon_context);
    /* A client that only closed its sending side looks the same, and can still read this. */
    if (connection->peer_closed)
        http_fail(&connection->request, MHD_HTTP_BAD_REQUEST,
                  "the request was given up, because the client closed its side of the connection");
    else
        http_fail(&connection->request, MHD_HTTP_SERVICE_UNAVAILABLE, "the server is stopping");
}

/* Answers a request that may not go on. */
static void admit(struct connection *connection)
{
    struct http_request *const request = &connection->request;
    const struct http_server *const server = connection->server;
    const char *const host = http_header(request, "Host");
    const char *const length = http_header(request, "Content-Length");
    int64_t size;
    if (server->check_host && !guard_host_is_local(host))
        http_fail(request, MHD_HTTP_FORBIDDEN,
                  "Host \"%.100s\" is refused, to guard against DNS rebinding: on loopback, use "
                  "localhost or an IP address",
                  host);
    else if (guard_is_cross_site(http_header(request, "Sec-Fetch-Site"),
                                 http_header(request, "Sec-Fetch-Dest")))
        http_fail(request, MHD_HTTP_FORBIDDEN, "requests made by another site's page are refused");
    else if (*server->config.token &&
             !guard_token_matches(http_header(request, "Authorization"), server->config.token))
        http_fail(request, MHD_HTTP_UNAUTHORIZED,
                  "the token is missing or wrong: send it as a bearer token or a Basic password");
    else if (length && parse_integer(length, 0, HTTP_BODY_BYTES_MAX, &size) == -ERANGE)
        http_fail(request, MHD_HTTP_CONTENT_TOO_LARGE, BODY_TOO_LARGE, HTTP_BODY_BYTES_MAX);
    else
        connection->admitted = true;
}

static void receive_body(struct connection *connection, const char *bytes, size_t size)
{
    if (connection->body.size + size > HTTP_BODY_BYTES_MAX) {
        struct reason why;
        explain(&why, 0, BODY_TOO_LARGE, HTTP_BODY_BYTES_MAX);
        connection_drop(connection, MHD_HTTP_CONTENT_TOO_LARGE, why.text);
    } else if (buffer_append(&connection->body, bytes, size) < 0) {
        connection_drop(connection, MHD_HTTP_SERVICE_UNAVAILABLE, "out of memory");
    } else {
        server_limit_memory(connection->server, connection);
    }
}

static void dispatch(struct connection *connection)
{
    struct http_request *const request = &connection->request;
    request->body_size = connection->body.size;
    if (request->body_size > 0 && !buffer_extend(&connection->body, 1)) {
        http_fail(request, MHD_HTTP_SERVICE_UNAVAILABLE, "out of memory");
        return;
    }
    request->body = request->body_size > 0 ? connection->body.data : "";
    connection->server->config.handle(connection->server->config.context, request);
    if (connection->state == CONNECTION_WAITING) {
        connection->suspended = true;
        MHD_suspend_connection(connection->library);
    }
}

static enum MHD_Result queue_answer(struct connection *connection)
{
    struct MHD_Response *const response = connection->response;
    if (!response)
        return MHD_NO;
    connection->response = NULL;
    const enum MHD_Result result =
        MHD_queue_response(connection->library, connection->status, response);
    MHD_destroy_response(response);
    return result;
}

void *request_on_target(void *context, const char *target, struct MHD_Connection *library)
{
    (void)context;
    struct connection *const connection =
        MHD_get_connection_info(library, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    if (!connection)
        return NULL;
    request_clear(connection);
    connection->target = strdup(target ? target : "");
    return connection;
}

/* Called with the headers, with each piece of the body, at its end, and again after a wait. */
enum MHD_Result request_on_progress(void *context, struct MHD_Connection *library, const char *path,
                                    const char *method, const char *version, const char *upload,
                                    size_t *upload_size, void **state)
{
    (void)context, (void)library, (void)version;
    struct connection *const connection = *state;
    if (!connection || !connection->target || connection->state == CONNECTION_DROPPED)
        return MHD_NO;
    if (connection->state == CONNECTION_READING && !connection->admitted) {
        const char *const mark = strchr(connection->target, '?');
        connection->request.method = method;
        connection->request.path = path;
        connection->request.query = mark ? mark + 1 : "";
        admit(connection);
    } else if (*upload_size > 0) {
        receive_body(connection, upload, *upload_size);
        *upload_size = 0;
    } else if (connection->state == CONNECTION_READING) {
        dispatch(connection);
    }
    return connection->state == CONNECTION_SENDING ? queue_answer(connection) : MHD_YES;
}

void request_on_end(void *context, struct MHD_Connection *library, void **state,
                    enum MHD_RequestTerminationCode code)
{
    (void)context, (void)library;
    struct connection *const connection = *state;
    if (!connection)
        return;
    request_clear(connection);
    connection->reused = true;
    if (code == MHD_REQUEST_TERMINATED_TIMEOUT_REACHED)
        connection->server->figures.dropped[HTTP_DROP_IDLE]++;
    if (code == MHD_REQUEST_TERMINATED_COMPLETED_OK && connection->state != CONNECTION_DROPPED)
        connection_enter(connection, CONNECTION_READING);
}

void request_clear(struct connection *connection)
{
    free(connection->target);
    connection->target = NULL;
    connection->admitted = false;
    buffer_free(&connection->body);
    if (connection->response)
        MHD_destroy_response(connection->response);
    connection->response = NULL;
    connection->answer_size = 0;
}
