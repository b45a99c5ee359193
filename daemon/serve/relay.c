/* Sends requests to services and gathers their answers. An answer is passed on only when it is
 * whole, so a service that dies midway gives an error, never half a profile. */
#include "daemon/serve/relay.h"

#include "collector/base/clock.h"
#include "collector/base/explain.h"

#include <errno.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/queue.h>

enum { READ_SIZE = 256 * 1024, EVENTS_PER_RUN = 64 };

struct exchange {
    LIST_ENTRY(exchange) link;
    int fd;
    void *client;
    char target[TARGET_MAX];
    uid_t owner;
    struct buffer request, response;
    size_t sent_size;
    int64_t patience_ns, deadline_ns;
};

struct relay {
    int epoll_fd;
    relay_callback *done;
    LIST_HEAD(, exchange) exchanges;
    char chunk[READ_SIZE];
};

struct relay *relay_new(relay_callback *done)
{
    struct relay *relay = calloc(1, sizeof *relay);
    if (!relay)
        return NULL;
    relay->done = done;
    relay->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    if (relay->epoll_fd < 0)
        relay_free(&relay);
    return relay;
}

void relay_free(struct relay **relay)
{
    if (!*relay)
        return;
    for (struct exchange *next, *exchange = LIST_FIRST(&(*relay)->exchanges); exchange;
         exchange = next) {
        next = LIST_NEXT(exchange, link);
        relay_cancel(exchange);
    }
    close_fd(&(*relay)->epoll_fd);
    free(*relay);
    *relay = NULL;
}

int relay_fd(const struct relay *relay)
{
    return relay->epoll_fd;
}

int relay_admit(const struct relay *relay, const struct service *service, struct reason *why)
{
    char target[TARGET_MAX];
    service_target(service, target);
    int service_count = 0, user_count = 0;
    const struct exchange *exchange;
    LIST_FOREACH(exchange, &relay->exchanges, link)
    {
        service_count += strcmp(exchange->target, target) == 0;
        user_count += exchange->owner == service->file.st_uid;
    }
    if (service_count >= RELAY_PER_SERVICE_MAX)
        return explain(why, -EBUSY, "%s has %d open requests, which is the limit for one service",
                       target, RELAY_PER_SERVICE_MAX);
    if (user_count >= RELAY_PER_USER_MAX)
        return explain(why, -EBUSY, "the services of %s have %d open requests, which is the limit",
                       service->user, RELAY_PER_USER_MAX);
    return 0;
}

struct exchange *relay_start(struct relay *relay, const struct service *service, int fd,
                             struct buffer *request, int64_t patience_ns, void *client)
{
    struct exchange *exchange = malloc(sizeof *exchange);
    struct epoll_event event = {.events = EPOLLIN | EPOLLOUT, .data.ptr = exchange};
    if (!exchange || epoll_ctl(relay->epoll_fd, EPOLL_CTL_ADD, fd, &event) < 0) {
        free(exchange);
        close(fd);
        buffer_free(request);
        return NULL;
    }
    *exchange = (struct exchange){
        .fd = fd,
        .client = client,
        .owner = service->file.st_uid,
        .request = *request,
        .patience_ns = patience_ns,
        .deadline_ns = monotonic_ns() + patience_ns,
    };
    *request = (struct buffer){0};
    service_target(service, exchange->target);
    LIST_INSERT_HEAD(&relay->exchanges, exchange, link);
    return exchange;
}

void relay_cancel(struct exchange *exchange)
{
    LIST_REMOVE(exchange, link);
    close(exchange->fd);
    buffer_free(&exchange->request);
    buffer_free(&exchange->response);
    free(exchange);
}

/* A service may refuse a request before it has read it all, so a failure to send is not final. */
static void send_more(const struct relay *relay, struct exchange *exchange)
{
    const size_t left = exchange->request.size - exchange->sent_size;
    const ssize_t sent =
        send(exchange->fd, (const char *)exchange->request.data + exchange->sent_size, left,
             MSG_NOSIGNAL);
    if (sent < 0 && errno == EAGAIN)
        return;
    exchange->sent_size += sent < 0 ? left : (size_t)sent;
    if (exchange->sent_size == exchange->request.size) {
        struct epoll_event event = {.events = EPOLLIN, .data.ptr = exchange};
        epoll_ctl(relay->epoll_fd, EPOLL_CTL_MOD, exchange->fd, &event);
    }
}

static size_t bytes_held_for(const struct relay *relay, uid_t owner)
{
    size_t total = 0;
    const struct exchange *exchange;
    LIST_FOREACH(exchange, &relay->exchanges, link)
    total += exchange->owner == owner ? exchange->response.size : 0;
    return total;
}

/* Returns 1 once the service has closed the connection. */
static int receive_more(struct relay *relay, struct exchange *exchange, struct reason *why)
{
    const ssize_t size = recv(exchange->fd, relay->chunk, sizeof relay->chunk, 0);
    if (size <= 0)
        return size == 0 || errno != EAGAIN;
    if (exchange->response.size + (size_t)size > RELAY_ANSWER_MAX_MIB * MIB)
        return explain(why, -EFBIG, "the answer of %s is over the limit of %d MiB",
                       exchange->target, RELAY_ANSWER_MAX_MIB);
    if (bytes_held_for(relay, exchange->owner) > RELAY_PER_USER_MAX_MIB * MIB)
        return explain(why, -EFBIG, "unfinished answers of one user are over the limit of %d MiB",
                       RELAY_PER_USER_MAX_MIB);
    if (buffer_append(&exchange->response, relay->chunk, (size_t)size) < 0)
        return explain(why, -ENOMEM, "no memory for the answer of %s", exchange->target);
    return 0;
}

static void advance(struct relay *relay, struct exchange *exchange, uint32_t events)
{
    if (events & EPOLLOUT)
        send_more(relay, exchange);
    struct reason why;
    int result = receive_more(relay, exchange, &why);
    if (result == 0)
        return;
    struct answer answer;
    if (result > 0) {
        const bool head_only = memcmp(exchange->request.data, "HEAD ", strlen("HEAD ")) == 0;
        result = answer_parse(exchange->response.data, exchange->response.size, head_only, &answer);
        explain(&why, result, "%s %s", exchange->target,
                result == -ENODATA ? "closed the connection before it had answered in full"
                                   : "does not answer as a profiler does");
    }
    relay->done(exchange->client, result == 0 ? &answer : NULL, result, &why);
    relay_cancel(exchange);
}

static void end_overdue(struct relay *relay)
{
    const int64_t now_ns = monotonic_ns();
    for (struct exchange *next, *exchange = LIST_FIRST(&relay->exchanges); exchange;
         exchange = next) {
        next = LIST_NEXT(exchange, link);
        if (now_ns < exchange->deadline_ns)
            continue;
        struct reason why;
        explain(&why, 0, "%s did not answer within %d s; it may be stopped", exchange->target,
                (int)(exchange->patience_ns / SECOND_NS));
        relay->done(exchange->client, NULL, -ETIMEDOUT, &why);
        relay_cancel(exchange);
    }
}

void relay_run(struct relay *relay)
{
    struct epoll_event events[EVENTS_PER_RUN];
    const int count = epoll_wait(relay->epoll_fd, events, EVENTS_PER_RUN, 0);
    for (int i = 0; i < count; i++)
        advance(relay, events[i].data.ptr, events[i].events);
    end_overdue(relay);
}
