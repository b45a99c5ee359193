/* A guarded HTTP server in a loop. It checks each request's Host and token, holds clients to the
 * limits below, and knows nothing of routes. Every call is made on the loop's thread. */
#pragma once

#include "collector/base/buffer.h"
#include "web/loop.h"

enum {
    HTTP_REQUEST_SECONDS_MAX = 20, /* to send a whole request; longer than scrapers' intervals */
    HTTP_STALL_SECONDS_MAX = 25,   /* without reading any of an answer */
    HTTP_HEADER_BYTES_MAX = 32 << 10,
    HTTP_BODY_BYTES_MAX = 1 << 20,
    HTTP_HELD_BYTES_MAX = 16 << 20, /* in bodies and unread answers, beside the largest */
    HTTP_STATUS_LIMIT = 600,
};

#define HTTP_PLAIN_TEXT "text/plain; charset=utf-8"

/* Valid until it is answered or abandoned. Nothing in it is null. */
struct http_request {
    const char *method;
    const char *path;  /* decoded */
    const char *query; /* as sent, without the question mark */
    const char *body;  /* followed by a NUL */
    size_t body_size;
    int fd;
};

struct http_config {
    int listener;      /* stays the caller's */
    const char *token; /* empty for none; outlives the server */
    unsigned waiting_max;
    unsigned connections_max; /* more than `waiting_max`, so that there is always one to drop */
    /* Must call http_answer, http_fail or http_wait. */
    void (*handle)(void *context, struct http_request *request);
    void *context;
};

enum http_drop { HTTP_DROP_IDLE, HTTP_DROP_CONNECTIONS, HTTP_DROP_MEMORY, HTTP_DROP_COUNT };

struct http_figures {
    unsigned connections;
    unsigned waiting;
    uint64_t answers[HTTP_STATUS_LIMIT];
    uint64_t dropped[HTTP_DROP_COUNT];
};

struct http_server;

int http_server_new(struct loop *loop, const struct http_config *config,
                    struct http_server **server, struct reason *why);
/* Abandons the requests that are waiting. */
void http_server_free(struct http_server *server);
/* Outside the loop: sends the answers that have been given, until `deadline_ns` at most. */
void http_server_flush(struct http_server *server, int64_t deadline_ns);
const struct http_figures *http_server_figures(const struct http_server *server);

/* Null if absent. Letter case does not matter in the name. */
const char *http_header(const struct http_request *request, const char *name);
/* The same for the first query parameter of that name, decoded. One with no "=" reads "1". */
const char *http_parameter(const struct http_request *request, const char *name);

struct http_field {
    const char *name;
    const char *value;
};

struct http_answer {
    unsigned status;
    const char *content_type;        /* or null */
    const struct http_field *fields; /* further headers, up to a null name; or null */
    struct buffer *body;             /* taken over and left empty; or null */
    bool size_unknown;               /* for HEAD, when the body was not worked out */
};

void http_answer(struct http_request *request, const struct http_answer *answer);
/* One line of plain text, in the form that `go tool pprof` prints. */
PRINTF_LIKE(3, 4)
void http_fail(struct http_request *request, unsigned status, const char *format, ...);
/* A 307 to a relative path, which holds behind any prefix. The query is kept. */
void http_redirect(struct http_request *request, const char *path);
/* Leaves a request to be answered later. If its client hangs up or the server is freed first,
 * `abandon` is called, and must not answer. False, with a 503 sent, past `waiting_max`. */
bool http_wait(struct http_request *request, void (*abandon)(void *context), void *context);
