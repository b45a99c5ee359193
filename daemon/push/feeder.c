#include "daemon/push/feeder.h"

#include "collector/base/explain.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>

#define NAMING_NS (3 * SECOND_NS)

/* News tells how the live heap changed, so once some is lost, all that is live must be told again.
 */
static void follow_afresh(struct feeder *feeder)
{
    const struct profile_service *const service = feeder->service;
    struct follower *fresh;
    if (service->follow(service->context, clock_ns(CLOCK_REALTIME), -1, &fresh) < 0)
        return;
    service->unfollow(service->context, feeder->follower);
    feeder->follower = fresh;
}

/* News that cannot be taken stays in the history. */
static void feed(struct feeder *feeder)
{
    const struct profile_service *const service = feeder->service;
    CLEANUP(news_free) struct news news = {0};
    CLEANUP(chunk_free) struct chunk chunk = {0};
    if (service->take_news(service->context, feeder->follower, &news) < 0)
        return;
    const int64_t now_ns = monotonic_ns();
    feeder->origin.kinds = service->kinds & ~service->kinds_off;
    chunk.error =
        chunk_from_news(&news, &feeder->origin, feeder->symbolizer, now_ns + NAMING_NS, &chunk);
    if (push_client_add(&feeder->client, 0, "", &chunk) < 0)
        follow_afresh(feeder);
    symbolizer_rest(feeder->symbolizer);
}

/* While pprofd-push has not taken the last news, the next waits in the history's journal. */
static void *feed_at_intervals(void *context)
{
    struct feeder *const feeder = context;
    struct push_client *const client = &feeder->client;
    prctl(PR_SET_NAME, "pprofd-feed");
    for (int64_t due_ns = 0; client->helper.socket >= 0;) {
        if (push_client_backlog_bytes(client) == 0 && monotonic_ns() >= due_ns) {
            due_ns = monotonic_ns() + feeder->interval_ns;
            feed(feeder);
        }
        const bool has_backlog = push_client_backlog_bytes(client) > 0;
        const int64_t wait_ns = MAXIMUM(due_ns - monotonic_ns(), 0);
        struct pollfd inputs[] = {
            {feeder->stop_fd, POLLIN, 0},
            {client->helper.socket, has_backlog ? POLLIN | POLLOUT : POLLIN, 0}};
        poll(inputs, COUNT_OF(inputs), has_backlog ? -1 : (int)(wait_ns / MILLISECOND_NS + 1));
        if (inputs[0].revents)
            break;
        push_client_exchange(client);
    }
    return NULL;
}

int feeder_start(struct feeder *feeder, const struct settings *settings,
                 const struct profile_service *service, pid_t pid,
                 const struct buffer *command_line, struct reason *why)
{
    if (!feeder->client.is_on)
        return 0;
    feeder->service = service;
    feeder->interval_ns = settings->push_interval_ns;
    feeder->origin =
        (struct chunk_origin){pid, command_line->data, command_line->size, .hz = settings->hz,
                              .heap_rate_bytes = settings->heap_rate_bytes};
    feeder->symbolizer = symbolizer_new(service->open_module, service->context);
    feeder->stop_fd = eventfd(0, EFD_CLOEXEC);
    int error = feeder->symbolizer && feeder->stop_fd >= 0 ? 0 : -ENOMEM;
    if (error == 0)
        error = service->follow(service->context, 0, -1, &feeder->follower);
    if (error == 0)
        error = -pthread_create(&feeder->thread, NULL, feed_at_intervals, feeder);
    feeder->has_started = error == 0;
    return error < 0 ? explain_errno(why, error, "cannot start pushing") : 0;
}

void feeder_close(struct feeder *feeder)
{
    if (feeder->has_started) {
        eventfd_write(feeder->stop_fd, 1);
        pthread_join(feeder->thread, NULL);
        feed(feeder);
    }
    if (feeder->follower)
        feeder->service->unfollow(feeder->service->context, feeder->follower);
    if (feeder->service)
        close_fd(&feeder->stop_fd);
    symbolizer_free(feeder->symbolizer);
    push_client_close(&feeder->client);
    *feeder = (struct feeder){0};
}
