/* Connections: accepting them, timing them and dropping them. libmicrohttpd is given no listener,
 * since at its limit it would stop accepting, and silent clients could then shut out a scraper.
 * Here a newcomer always gets in, and the connection that has been useless longest goes. */
#include "web/connection.h"

#include "collector/base/clock.h"
#include "collector/base/explain.h"
#include "collector/base/listen.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

#define ACCEPT_PAUSE_NS (100 * MILLISECOND_NS)
/* A connection that is sending counts as this much younger when one must be dropped. */
#define SENDING_GRACE_NS (2 * SECOND_NS)
/* Bounds what the kernel holds, on the host's account, for a client that does not read. */
enum { SEND_BUFFER_BYTES = 128 << 10 };

static struct connection *first(const struct http_server *server)
{
    return TAILQ_FIRST(&server->connections);
}

void connection_enter(struct connection *connection, enum connection_state state)
{
    struct http_figures *const figures = &connection->server->figures;
    figures->waiting -= connection->state == CONNECTION_WAITING;
    figures->waiting += state == CONNECTION_WAITING;
    connection->state = state;
    connection->since_ns = monotonic_ns();
}

void server_wake(struct http_server *server)
{
    const int64_t now_ns = monotonic_ns();
    if (!server->daemon_timer.armed || server->daemon_timer.due_ns > now_ns)
        loop_timer_set(server->loop, &server->daemon_timer, now_ns);
}

/* libmicrohttpd cannot answer a request that it has not finished reading. */
static void send_last_word(struct http_server *server, int fd, unsigned status, const char *message)
{
    char text[512];
    const int size =
        snprintf(text, sizeof text,
                 "HTTP/1.1 %u %s\r\nConnection: close\r\nContent-Type: " HTTP_PLAIN_TEXT
                 "\r\nX-Content-Type-Options: nosniff\r\nX-Go-Pprof: 1\r\n"
                 "Content-Length: %zu\r\n\r\n%s\n",
                 status, MHD_get_reason_phrase_for(status), strlen(message) + 1, message);
    (void)send(fd, text, MINIMUM((size_t)size, sizeof text - 1), MSG_DONTWAIT | MSG_NOSIGNAL);
    server->figures.answers[status]++;
}

/* Has the close discard what is unsent, which the kernel would otherwise hold for minutes. */
static void discard_on_close(int fd)
{
    const struct linger at_once = {.l_onoff = 1};
    (void)setsockopt(fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
}

void connection_drop(struct connection *connection, unsigned status, const char *message)
{
    const int fd = connection->request.fd;
    /* A client that is keeping a connection for later would take the word for a stray answer. */
    const bool between_requests = connection->reused && !connection->target;
    if (connection->state == CONNECTION_SENDING)
        discard_on_close(fd);
    else if (message && !between_requests)
        send_last_word(connection->server, fd, status, message);
    (void)shutdown(fd, SHUT_RDWR);
    connection_enter(connection, CONNECTION_DROPPED);
    server_wake(connection->server);
}

static size_t held_bytes(const struct connection *connection)
{
    return connection->state == CONNECTION_DROPPED
               ? 0
               : connection->body.size + connection->answer_size;
}

static int64_t useful_until_ns(const struct connection *connection)
{
    return connection->since_ns + (connection->state == CONNECTION_SENDING ? SENDING_GRACE_NS : 0);
}

static struct connection *choose_victim(struct http_server *server, const struct connection *spared,
                                        size_t held_bytes_min)
{
    struct connection *victim = NULL;
    for (struct connection *each = first(server); each; each = TAILQ_NEXT(each, link)) {
        const bool droppable =
            each->state == CONNECTION_READING || each->state == CONNECTION_SENDING;
        if (droppable && each != spared && held_bytes(each) >= held_bytes_min &&
            (!victim || useful_until_ns(each) < useful_until_ns(victim)))
            victim = each;
    }
    return victim;
}

void server_limit_memory(struct http_server *server, const struct connection *spared)
{
    for (;;) {
        size_t total = 0;
        size_t largest = 0;
        for (struct connection *each = first(server); each; each = TAILQ_NEXT(each, link)) {
            total += held_bytes(each);
            largest = MAXIMUM(largest, held_bytes(each));
        }
        struct connection *const victim =
            total - largest > HTTP_HELD_BYTES_MAX ? choose_victim(server, spared, 1) : NULL;
        if (!victim)
            return;
        struct reason why;
        explain(&why, 0, "slow clients hold more than the limit of %d MiB of memory",
                HTTP_HELD_BYTES_MAX >> 20);
        server->figures.dropped[HTTP_DROP_MEMORY]++;
        connection_drop(victim, MHD_HTTP_SERVICE_UNAVAILABLE, why.text);
    }
}

/* Ends what is late or hung up, and returns when the next connection will be late. `settled` says
 * that libmicrohttpd has dealt with all that it has been sent. */
static int64_t sweep(struct http_server *server, int64_t now_ns, bool settled)
{
    int64_t next_ns = INT64_MAX;
    for (struct connection *each = first(server); each; each = TAILQ_NEXT(each, link)) {
        if (each->state == CONNECTION_WAITING && each->peer_closed)
            request_abandon(each);
        if (each->state != CONNECTION_READING)
            continue;
        const int64_t late_ns = each->since_ns + HTTP_REQUEST_SECONDS_MAX * SECOND_NS;
        if (each->peer_closed && settled) {
            /* libmicrohttpd misses an end of file that arrives with the last bytes. */
            connection_drop(each, 0, NULL);
        } else if (late_ns <= now_ns) {
            struct reason why;
            explain(&why, 0, "no whole request came within the idle limit of %d seconds",
                    HTTP_REQUEST_SECONDS_MAX);
            server->figures.dropped[HTTP_DROP_IDLE]++;
            connection_drop(each, MHD_HTTP_REQUEST_TIMEOUT, why.text);
        } else {
            next_ns = MINIMUM(next_ns, late_ns);
        }
    }
    return next_ns;
}

static void run_daemon(void *context)
{
    struct http_server *const server = context;
    loop_timer_cancel(&server->daemon_timer);
    MHD_run(server->daemon);
    const int64_t now_ns = monotonic_ns();
    MHD_UNSIGNED_LONG_LONG wait_ms;
    const int64_t daemon_ns = MHD_get_timeout(server->daemon, &wait_ms) == MHD_YES
                                  ? now_ns + (int64_t)wait_ms * MILLISECOND_NS
                                  : INT64_MAX;
    const int64_t sweep_ns = sweep(server, now_ns, daemon_ns > now_ns);
    const int64_t due_ns = MINIMUM(daemon_ns, sweep_ns);
    if (!server->daemon_timer.armed && due_ns != INT64_MAX)
        loop_timer_set(server->loop, &server->daemon_timer, due_ns);
}

static void on_hang_up(void *context)
{
    struct connection *const connection = context;
    connection->peer_closed = true;
    run_daemon(connection->server);
}

static struct connection *connection_new(struct http_server *server, struct MHD_Connection *library)
{
    const int fd = MHD_get_connection_info(library, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    struct connection *const connection = malloc(sizeof *connection);
    if (connection)
        *connection = (struct connection){.request.fd = fd,
                                          .server = server,
                                          .library = library,
                                          .hang_up = {on_hang_up, connection},
                                          .since_ns = monotonic_ns()};
    if (!connection ||
        loop_watch(server->loop, fd, EPOLLRDHUP | EPOLLONESHOT, &connection->hang_up) < 0) {
        free(connection);
        (void)shutdown(fd, SHUT_RDWR);
        return NULL;
    }
    TAILQ_INSERT_TAIL(&server->connections, connection, link);
    server->figures.connections++;
    return connection;
}

static void on_connection(void *context, struct MHD_Connection *library, void **state,
                          enum MHD_ConnectionNotificationCode code)
{
    struct http_server *const server = context;
    if (code == MHD_CONNECTION_NOTIFY_STARTED) {
        *state = connection_new(server, library);
        return;
    }
    struct connection *const connection = *state;
    if (!connection)
        return;
    if (connection->state == CONNECTION_SENDING)
        discard_on_close(connection->request.fd);
    request_clear(connection);
    loop_unwatch(server->loop, connection->request.fd);
    TAILQ_REMOVE(&server->connections, connection, link);
    server->figures.connections--;
    free(connection);
}

/* Clients never get more than half of the descriptors, since names are read from files. */
static unsigned connection_limit(const struct http_server *server)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
        return server->config.connections_max;
    return (unsigned)MINIMUM(server->config.connections_max, MAXIMUM(limit.rlim_cur / 2, 1));
}

static bool drop_one(struct http_server *server, const char *message)
{
    struct connection *const victim = choose_victim(server, NULL, 0);
    if (!victim)
        return false;
    server->figures.dropped[HTTP_DROP_CONNECTIONS]++;
    connection_drop(victim, MHD_HTTP_SERVICE_UNAVAILABLE, message);
    run_daemon(server);
    return true;
}

static void resume_accepting(void *context)
{
    struct http_server *const server = context;
    if (loop_watch(server->loop, server->config.listener, EPOLLIN, &server->listener_watch) < 0)
        loop_timer_set(server->loop, &server->accept_timer, monotonic_ns() + ACCEPT_PAUSE_NS);
}

/* The listener stays readable, so trying again at once would spin. */
static void recover_from_accept(struct http_server *server, int error)
{
    if (error == EAGAIN || error == EINTR || error == ECONNABORTED)
        return;
    if (error == EMFILE && drop_one(server, "the process is at its limit of descriptors"))
        return;
    loop_unwatch(server->loop, server->config.listener);
    loop_timer_set(server->loop, &server->accept_timer, monotonic_ns() + ACCEPT_PAUSE_NS);
}

static void on_listener(void *context)
{
    struct http_server *const server = context;
    struct sockaddr_storage peer;
    socklen_t size = sizeof peer;
    CLEANUP(close_fd)
    int fd = accept4(server->config.listener, (struct sockaddr *)&peer, &size,
                     SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd < 0) {
        recover_from_accept(server, errno);
        return;
    }
    const unsigned limit = connection_limit(server);
    if (server->figures.connections >= limit) {
        struct reason why;
        explain(&why, 0, "the limit of %u connections was reached", limit);
        if (!drop_one(server, why.text)) {
            send_last_word(server, fd, MHD_HTTP_SERVICE_UNAVAILABLE, why.text);
            return;
        }
    }
    const int bytes = SEND_BUFFER_BYTES;
    (void)setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &bytes, sizeof bytes);
    (void)MHD_add_connection(server->daemon, take_fd(&fd), (struct sockaddr *)&peer, size);
    run_daemon(server);
}

/* Only a browser can be turned against a port, and beyond loopback any name may be the right one.
 */
static bool listens_on_loopback(int listener)
{
    struct listen_address address = {.size = sizeof address.socket};
    return getsockname(listener, (struct sockaddr *)&address.socket, &address.size) < 0 ||
           (address.socket.ss_family != AF_UNIX && listen_address_is_local(&address));
}

static int start_daemon(struct http_server *server)
{
    const struct MHD_OptionItem options[] = {
        {MHD_OPTION_URI_LOG_CALLBACK, (intptr_t)request_on_target, NULL},
        {MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)request_on_end, NULL},
        {MHD_OPTION_NOTIFY_CONNECTION, (intptr_t)on_connection, server},
        /* Never reached, since ours comes first. */
        {MHD_OPTION_CONNECTION_LIMIT, 2 * (intptr_t)server->config.connections_max, NULL},
        {MHD_OPTION_CONNECTION_TIMEOUT, HTTP_STALL_SECONDS_MAX, NULL},
        {MHD_OPTION_CONNECTION_MEMORY_LIMIT, HTTP_HEADER_BYTES_MAX, NULL},
        {MHD_OPTION_END, 0, NULL},
    };
    /* A Date header would take the time zone's lock, which a forked child then never gets. */
    const unsigned flags = MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME |
                           MHD_USE_SUPPRESS_DATE_NO_CLOCK;
    server->daemon = MHD_start_daemon(flags, 0, NULL, NULL, request_on_progress, NULL,
                                      MHD_OPTION_ARRAY, options, MHD_OPTION_END);
    if (!server->daemon)
        return errno ? -errno : -EIO;
    server->daemon_fd = MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    const int error = loop_watch(server->loop, server->daemon_fd, EPOLLIN, &server->daemon_watch);
    if (error < 0)
        return error;
    return server->config.listener < 0 ? 0
                                       : loop_watch(server->loop, server->config.listener, EPOLLIN,
                                                    &server->listener_watch);
}

int http_server_new(struct loop *loop, const struct http_config *config,
                    struct http_server **server, struct reason *why)
{
    struct http_server *const made = malloc(sizeof *made);
    if (!made)
        return explain_errno(why, -ENOMEM, "cannot start the HTTP server");
    *made = (struct http_server){.loop = loop,
                                 .config = *config,
                                 .check_host = listens_on_loopback(config->listener),
                                 .listener_watch = {on_listener, made},
                                 .daemon_watch = {run_daemon, made},
                                 .accept_timer = {.fire = resume_accepting, .context = made},
                                 .daemon_timer = {.fire = run_daemon, .context = made}};
    TAILQ_INIT(&made->connections);
    const int error = start_daemon(made);
    if (error < 0) {
        http_server_free(made);
        return explain_errno(why, error, "cannot start the HTTP server");
    }
    *server = made;
    return 0;
}

void http_server_free(struct http_server *server)
{
    if (!server)
        return;
    /* libmicrohttpd aborts the process if it is stopped with a connection suspended. */
    for (struct connection *each = first(server); each; each = TAILQ_NEXT(each, link)) {
        if (each->state == CONNECTION_WAITING)
            request_abandon(each);
    }
    if (server->daemon) {
        loop_unwatch(server->loop, server->config.listener);
        loop_unwatch(server->loop, server->daemon_fd);
        MHD_stop_daemon(server->daemon);
    }
    loop_timer_cancel(&server->accept_timer);
    loop_timer_cancel(&server->daemon_timer);
    free(server);
}

static bool is_sending(const struct http_server *server)
{
    for (struct connection *each = first(server); each; each = TAILQ_NEXT(each, link)) {
        if (each->state == CONNECTION_SENDING)
            return true;
    }
    return false;
}

void http_server_flush(struct http_server *server, int64_t deadline_ns)
{
    while (is_sending(server)) {
        run_daemon(server);
        const int64_t now_ns = monotonic_ns();
        if (now_ns >= deadline_ns || !is_sending(server))
            return;
        const struct loop_timer *const timer = &server->daemon_timer;
        const int64_t wake_ns = timer->armed ? MINIMUM(timer->due_ns, deadline_ns) : deadline_ns;
        const struct timespec wait = timespec_from_ns(MAXIMUM(wake_ns - now_ns, 0));
        (void)ppoll(&(struct pollfd){.fd = server->daemon_fd, .events = POLLIN}, 1, &wait, NULL);
    }
}

const struct http_figures *http_server_figures(const struct http_server *server)
{
    return &server->figures;
}
