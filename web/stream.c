/* Sends the history to `pprofd serve`; see stream_format.h. The request stays waiting, and its
 * socket is written to directly. No news is taken while some is unsent, so a slow reader costs one
 * chunk, and a stopped one is dropped. */
#include "collector/base/parse.h"
#include "proto/chunk_bytes.h"
#include "proto/chunk_names.h"
#include "web/stream_format.h"
#include "web/web.h"

#include <endian.h>
#include <errno.h>
#include <microhttpd.h>
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>

/* What the process dies with unsent is lost, so names get less time than a profile's. */
#define STREAM_NAMING_NS (NAMING_NS / 2)

struct stream {
    struct web *web;
    struct http_request *http;
    struct follower *follower;
    int wake_fd;
    struct loop_watch wake_watch;
    struct loop_timer timer;
    bool has_news;
    bool holds_namer; /* while news keeps coming, so that debug files are not read each second */
    struct output unsent;
    size_t sent_size;
    int64_t progress_ns; /* when something was last sent or made */
    LIST_ENTRY(stream) link;
};

static void stream_free(struct stream *stream)
{
    struct web *const web = stream->web;
    if (stream->follower)
        web->config.service->unfollow(web->config.service->context, stream->follower);
    if (stream->holds_namer)
        namer_release(&web->namer);
    loop_unwatch(&web->loop, stream->wake_fd);
    loop_timer_cancel(&stream->timer);
    close_fd(&stream->wake_fd);
    output_free(&stream->unsent);
    LIST_REMOVE(stream, link);
    free(stream);
}

/* The server's own answer must not follow the chunks. */
static void on_abandon(void *context)
{
    struct stream *const stream = context;
    (void)shutdown(stream->http->fd, SHUT_RDWR);
    stream_free(stream);
}

static int name_news(struct stream *stream, const struct news *news, int64_t deadline_ns,
                     struct chunk *chunk)
{
    struct web *const web = stream->web;
    const struct web_config *const config = &web->config;
    const struct chunk_origin origin = {.pid = config->pid ? config->pid : getpid(),
                                        .command_line = config->command_line,
                                        .command_line_size = config->command_line_size,
                                        .kinds =
                                            config->service->kinds & ~config->service->kinds_off,
                                        .hz = config->settings->hz,
                                        .heap_rate_bytes = config->settings->heap_rate_bytes};
    if (!news->is_idle)
        namer_hold(&web->namer);
    if (!stream->holds_namer)
        namer_hold(&web->namer);
    const int error = chunk_from_news(news, &origin, web->namer.symbolizer, deadline_ns, chunk);
    symbolizer_close_files(web->namer.symbolizer);
    namer_release(&web->namer);
    stream->holds_namer = !news->is_idle;
    return error;
}

static int take_news(struct stream *stream, int64_t deadline_ns)
{
    const struct profile_service *const service = stream->web->config.service;
    CLEANUP(news_free) struct news news = {0};
    CLEANUP(chunk_free) struct chunk chunk = {0};
    CLEANUP(buffer_free) struct buffer bytes = {0};
    int error = service->take_news(service->context, stream->follower, &news);
    if (error == 0)
        error = name_news(stream, &news, deadline_ns, &chunk);
    if (error == 0)
        error = chunk_encode(&chunk, &(struct chunk_mark){0}, &bytes);
    const uint32_t size = htole32((uint32_t)bytes.size);
    output_bytes(&stream->unsent, &size, sizeof size);
    output_bytes(&stream->unsent, bytes.data, bytes.size);
    stream->has_news = false;
    stream->progress_ns = monotonic_ns();
    return error < 0 ? error : stream->unsent.error;
}

/* -EAGAIN if some is left. */
static int send_unsent(struct stream *stream)
{
    const struct buffer *const bytes = &stream->unsent.bytes;
    while (stream->sent_size < bytes->size) {
        const ssize_t size = send(stream->http->fd, (const char *)bytes->data + stream->sent_size,
                                  bytes->size - stream->sent_size, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (size < 0)
            return -errno;
        stream->sent_size += (size_t)size;
        stream->progress_ns = monotonic_ns();
    }
    output_free(&stream->unsent);
    stream->sent_size = 0;
    return 0;
}

static int send_news(struct stream *stream, int64_t deadline_ns)
{
    int error = send_unsent(stream);
    if (error == 0 && stream->has_news)
        error = take_news(stream, deadline_ns);
    return error < 0 ? error : send_unsent(stream);
}

/* The server has the socket in the loop, so a full one is tried again at growing intervals. */
static void follow_up(struct stream *stream, int error)
{
    const int64_t now_ns = monotonic_ns(), stalled_ns = now_ns - stream->progress_ns;
    struct http_request *const http = stream->http;
    if (error == -EAGAIN && stalled_ns < HTTP_STALL_SECONDS_MAX * SECOND_NS) {
        loop_timer_set(&stream->web->loop, &stream->timer,
                       now_ns + MINIMUM(stalled_ns + MILLISECOND_NS, SECOND_NS));
    } else if (error < 0) {
        on_abandon(stream);
        http_answer(http, &(struct http_answer){.status = MHD_HTTP_OK});
    }
}

static void advance(void *context)
{
    follow_up(context, send_news(context, monotonic_ns() + STREAM_NAMING_NS));
}

static void on_wake(void *context)
{
    struct stream *const stream = context;
    eventfd_t count;
    (void)eventfd_read(stream->wake_fd, &count);
    stream->has_news = true;
    advance(stream);
}

static int follow(struct stream *stream, int64_t since_unix_ns)
{
    struct web *const web = stream->web;
    const struct profile_service *const service = web->config.service;
    output_format(&stream->unsent,
                  "HTTP/1.0 200 OK\r\nContent-Type: application/octet-stream\r\n"
                  "X-Content-Type-Options: nosniff\r\n" STREAM_HISTORY_HEADER ": %lld\r\n\r\n",
                  (long long)(settings_memory_history_ns(web->config.settings) / SECOND_NS));
    stream->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    int error = stream->wake_fd < 0 ? -errno : stream->unsent.error;
    if (error == 0)
        error = loop_watch(&web->loop, stream->wake_fd, EPOLLIN, &stream->wake_watch);
    return error < 0 ? error
                     : service->follow(service->context, since_unix_ns, stream->wake_fd,
                                       &stream->follower);
}

static void stream_start(struct web *web, struct http_request *request, int64_t since_unix_ns)
{
    struct stream *const stream = malloc(sizeof *stream);
    if (!stream) {
        http_fail(request, MHD_HTTP_SERVICE_UNAVAILABLE, "out of memory");
        return;
    }
    *stream = (struct stream){.web = web,
                              .http = request,
                              .wake_watch = {on_wake, stream},
                              .timer = {.fire = advance, .context = stream},
                              .has_news = true,
                              .progress_ns = monotonic_ns()};
    LIST_INSERT_HEAD(&web->streams, stream, link);
    const int error = follow(stream, since_unix_ns);
    if (error == -ERANGE)
        http_fail(request, MHD_HTTP_CONFLICT, "it keeps no history: start it without --history 0");
    else if (error < 0)
        http_fail(request, MHD_HTTP_SERVICE_UNAVAILABLE, "cannot follow the history: %s",
                  strerror(-error));
    if (error == 0 && http_wait(request, on_abandon, stream))
        loop_timer_set(&web->loop, &stream->timer, monotonic_ns());
    else
        stream_free(stream);
}

void route_stream(struct web *web, struct http_request *request)
{
    const char *const since = http_parameter(request, "since");
    int64_t since_unix_ns = 0;
    if (!web->config.settings->use_daemon || !web->config.service->follow)
        http_fail(request, MHD_HTTP_NOT_FOUND, "this route needs --listen daemon");
    else if (since && parse_integer(since, 0, INT64_MAX, &since_unix_ns) < 0)
        http_fail(request, MHD_HTTP_BAD_REQUEST,
                  "cannot read since=%.80s: expected nanoseconds of Unix time", since);
    else if (strcmp(request->method, "HEAD") == 0)
        http_answer(request, &(struct http_answer){MHD_HTTP_OK, .size_unknown = true});
    else
        stream_start(web, request, since_unix_ns);
}

void streams_drain(struct web *web, int64_t deadline_ns)
{
    for (struct stream *next, *stream = LIST_FIRST(&web->streams); stream; stream = next) {
        next = LIST_NEXT(stream, link);
        stream->has_news = true;
        const int64_t named_ns = (monotonic_ns() + deadline_ns) / 2;
        int error = send_news(stream, named_ns);
        /* A reader that was behind already is not waited for. */
        while (error == -EAGAIN && !stream->has_news && monotonic_ns() < deadline_ns) {
            (void)poll(&(struct pollfd){.fd = stream->http->fd, .events = POLLOUT}, 1, 1);
            error = send_unsent(stream);
        }
        follow_up(stream, error);
    }
}
