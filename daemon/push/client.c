#include "daemon/push/client.h"

#include "collector/base/explain.h"
#include "proto/chunk_bytes.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define START_WAIT_NS (30 * SECOND_NS)
#define CLOSE_WAIT_NS (PUSH_FINISH_NS + 2 * SECOND_NS)

#define FOR_BOTH(name, ...)                                                                        \
    {name, "receiver=\"otlp\"", __VA_ARGS__},                                                      \
    {                                                                                              \
        name, "receiver=\"pyroscope\"", __VA_ARGS__                                                \
    }

/* In the order of a report's figures. */
static const struct counter_description descriptions[PUSH_FIGURE_COUNT * PUSH_PROTOCOL_COUNT] = {
    FOR_BOTH("pprofd_push_sent_total", .help = "Profiles that a receiver has accepted."),
    FOR_BOTH("pprofd_push_dropped_total", .help = "Profiles that were refused or given up."),
    FOR_BOTH("pprofd_push_retries_total", .help = "Failures after which a profile was kept."),
    FOR_BOTH("pprofd_push_queue_bytes", .help = "Profiles waiting to be sent.", .gauge = true),
};

static bool is_connected(const struct push_client *client)
{
    return client->is_on && client->helper.socket >= 0;
}

static void disconnect(struct push_client *client)
{
    if (client->state == PUSHER_RUNNING)
        (void)fputs("pprofd: no longer pushing, since " PUSHER_NAME " has ended or is stuck\n",
                    stderr);
    helper_close_socket(&client->helper);
    buffer_free(&client->unsent);
}

/* `failure` gets the reason why it could not start. */
static void receive_reports(struct push_client *client, struct reason *failure)
{
    struct push_report report;
    ssize_t size;
    while ((size = recv(client->helper.socket, &report, sizeof report, MSG_DONTWAIT)) ==
           sizeof report) {
        report.notice.text[sizeof report.notice.text - 1] = '\0';
        for (size_t i = 0; i < COUNT_OF(client->values); i++)
            client->values[i] = report.figures[i / PUSH_PROTOCOL_COUNT][i % PUSH_PROTOCOL_COUNT];
        client->state = report.state;
        if (report.state == PUSHER_FAILED)
            *failure = report.notice;
        else if (report.notice.text[0])
            (void)fprintf(stderr, "pprofd: %s\n", report.notice.text);
    }
    if (size >= 0 || (errno != EAGAIN && errno != EINTR))
        disconnect(client);
}

static void send_unsent(struct push_client *client)
{
    struct buffer *const unsent = &client->unsent;
    while (client->sent_size < unsent->size) {
        const ssize_t size = send(client->helper.socket, (char *)unsent->data + client->sent_size,
                                  unsent->size - client->sent_size, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (size < 0)
            return;
        client->sent_size += (size_t)size;
    }
    buffer_free(unsent);
    client->sent_size = 0;
}

static void exchange(struct push_client *client, struct reason *failure)
{
    send_unsent(client);
    receive_reports(client, failure);
}

void push_client_exchange(struct push_client *client)
{
    if (is_connected(client))
        exchange(client, &(struct reason){""});
}

/* False once it is too late, or pprofd-push has gone. */
static bool await_exchange(struct push_client *client, int64_t deadline_ns, struct reason *failure)
{
    const int64_t wait_ms = (deadline_ns - monotonic_ns()) / MILLISECOND_NS;
    if (!is_connected(client) || wait_ms <= 0)
        return false;
    const short events = client->unsent.size > 0 ? POLLIN | POLLOUT : POLLIN;
    poll(&(struct pollfd){client->helper.socket, events, 0}, 1, (int)wait_ms);
    exchange(client, failure);
    return true;
}

int push_client_open(struct push_client *client, const struct settings *settings,
                     struct reason *why)
{
    if (!settings_push(settings))
        return 0;
    const int error = helper_start_sibling(&client->helper, PUSHER_NAME, "-", SOCK_STREAM, why);
    if (error < 0)
        return error;
    client->is_on = true;
    client->figures = (struct web_figures){descriptions, client->values, COUNT_OF(descriptions)};
    explain(why, 0, PUSHER_NAME " did not start");
    const int64_t deadline_ns = monotonic_ns() + START_WAIT_NS;
    if (buffer_append(&client->unsent, settings, sizeof *settings) == 0)
        while (client->state == PUSHER_STARTING && await_exchange(client, deadline_ns, why))
            continue;
    if (client->state == PUSHER_RUNNING)
        return 0;
    helper_kill(&client->helper);
    buffer_free(&client->unsent);
    client->is_on = false;
    return -EINVAL;
}

/* `news` may be null. */
static int add_order(struct push_client *client, struct push_order *order, const struct chunk *news)
{
    struct buffer *const unsent = &client->unsent;
    const size_t start = unsent->size;
    int error = buffer_append(unsent, order, sizeof *order);
    if (error == 0 && news)
        error = chunk_encode(news, &(struct chunk_mark){0}, unsent);
    if (error < 0) {
        unsent->size = start;
        return error;
    }
    order->size = (uint32_t)(unsent->size - start - sizeof *order);
    memcpy((char *)unsent->data + start, order, sizeof *order);
    send_unsent(client);
    return 0;
}

int push_client_add(struct push_client *client, uint64_t source, const char *service,
                    const struct chunk *news)
{
    if (!is_connected(client))
        return 0;
    struct push_order order = {PUSH_NEWS, .source = source};
    (void)snprintf(order.service, sizeof order.service, "%s", service);
    const int error = add_order(client, &order, news);
    order.kind = PUSH_LOSS;
    if (error < 0)
        add_order(client, &order, NULL);
    return error;
}

void push_client_end(struct push_client *client, uint64_t source)
{
    if (is_connected(client))
        add_order(client, &(struct push_order){PUSH_END, .source = source}, NULL);
}

void push_client_close(struct push_client *client)
{
    if (!client->is_on)
        return;
    struct reason unused;
    const int64_t deadline_ns = monotonic_ns() + CLOSE_WAIT_NS;
    while (client->unsent.size > 0 && await_exchange(client, deadline_ns, &unused))
        continue;
    shutdown(client->helper.socket, SHUT_WR);
    while (await_exchange(client, deadline_ns, &unused))
        continue;
    const bool has_ended = !is_connected(client);
    if (!has_ended)
        disconnect(client);
    waitpid(client->helper.pid, NULL, has_ended ? 0 : WNOHANG);
    client->is_on = false;
}
