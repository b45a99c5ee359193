/* What the server's two halves share: http_server.c looks after connections, and http_request.c
 * after the request that each carries. */
#pragma once

#include "web/http.h"

#include <microhttpd.h>

enum connection_state {
    CONNECTION_READING, /* idle, or part of the way through a request */
    CONNECTION_WAITING, /* the handler will answer later */
    CONNECTION_SENDING,
    CONNECTION_DROPPED, /* shut down; libmicrohttpd has yet to close it */
};

struct connection {
    struct http_request request; /* first, so that one pointer is both */
    struct http_server *server;
    struct MHD_Connection *library;
    TAILQ_ENTRY(connection) link;
    struct loop_watch hang_up;
    enum connection_state state;
    int64_t since_ns; /* in this state */
    bool reused;      /* has finished a request */
    bool peer_closed;
    bool suspended;

    /* Of the present request. */
    char *target;
    bool admitted;
    struct buffer body;
    struct MHD_Response *response; /* given, and not yet queued */
    unsigned status;
    size_t answer_size;
    void (*abandon)(void *context);
    void *abandon_context;
};

struct http_server {
    struct loop *loop;
    struct http_config config;
    bool check_host;
    struct MHD_Daemon *daemon;
    int daemon_fd;
    struct loop_watch listener_watch;
    struct loop_watch daemon_watch;
    struct loop_timer accept_timer;
    struct loop_timer daemon_timer;
    TAILQ_HEAD(, connection) connections;
    struct http_figures figures;
};

void connection_enter(struct connection *connection, enum connection_state state);
/* Shuts a connection that is not waiting, after a last word if `message` is not null. */
void connection_drop(struct connection *connection, unsigned status, const char *message);
/* Has libmicrohttpd run soon. */
void server_wake(struct http_server *server);
/* Drops other connections until what all hold is within HTTP_HELD_BYTES_MAX. */
void server_limit_memory(struct http_server *server, const struct connection *spared);

/* libmicrohttpd's callbacks. */
void *request_on_target(void *context, const char *target, struct MHD_Connection *library);
enum MHD_Result request_on_progress(void *context, struct MHD_Connection *library, const char *path,
                                    const char *method, const char *version, const char *upload,
                                    size_t *upload_size, void **state);
void request_on_end(void *context, struct MHD_Connection *library, void **state,
                    enum MHD_RequestTerminationCode code);
/* Tells the handler that a waiting request is gone, and answers it. */
void request_abandon(struct connection *connection);
void request_clear(struct connection *connection);
