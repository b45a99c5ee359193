#include "daemon/serve/subscription.h"

#include "collector/base/explain.h"
#include "collector/base/lock.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>

enum { USER_HELD_MIB_MAX = 512, PUSH_BACKLOG_MIB_MAX = 16, READS_PER_TURN = 16 };
static const struct share_rates service_rates = {10, 1 << 20}, user_rates = {3, 4 << 20};
/* Four a second, after the first 240. Each may be a new run. */
#define CONNECTION_COST_NS (250 * MILLISECOND_NS)
/* The wait before a socket is tried again doubles with each connection that does not last. */
#define RETRY_AFTER_CHUNKS_NS (100 * MILLISECOND_NS)
#define RETRY_AFTER_NOTHING_NS SECOND_NS
#define RETRY_NS_MAX (30 * SECOND_NS)
#define RETRY_TOLD_NS (4 * SECOND_NS) /* from here on the user is told */
#define LASTING_CONNECTION_NS (10 * SECOND_NS)
/* A large process takes a while to end after its descriptors have closed. */
#define ENDING_WAIT_NS (10 * SECOND_NS)
/* A service that wakes takes up to this long to say so. */
#define WAKING_NS SECOND_NS
#define CHECK_GAP_NS_MAX (3 * SECOND_NS)

static void count_held(struct subscription *subscription)
{
    const size_t held = subscription->feed.bytes.size +
                        chunk_memory_bytes(&subscription->idle.recent) +
                        (subscription->writer ? disk_writer_memory_bytes(subscription->writer) : 0);
    subscription->account->held_bytes += held - subscription->held_bytes;
    subscription->held_bytes = held;
}

static void charge(struct subscription *subscription, int64_t start_cpu_ns, size_t bytes)
{
    const int64_t spent_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_cpu_ns;
    share_charge(&subscription->work, &service_rates, spent_ns, bytes);
    share_charge(&subscription->account->work, &user_rates, spent_ns, bytes);
    count_held(subscription);
}

static bool is_over_share(const struct subscription *subscription)
{
    return share_is_spent(&subscription->work) || share_is_spent(&subscription->account->work) ||
           push_client_backlog_bytes(subscription->context->push) > PUSH_BACKLOG_MIB_MAX * MIB;
}

static void forget_process(struct subscription *subscription)
{
    if (subscription->pid == 0)
        return;
    loop_unwatch(subscription->context->loop, subscription->process.pidfd);
    ending_watch_close(&subscription->process);
    subscription->pid = 0;
}

static void end_run(struct subscription *subscription)
{
    if (subscription->pid != 0 && subscription->ending == RUN_GOING_ON)
        subscription->ending = ending_watch_read(&subscription->process, &subscription->code);
    if (subscription->ending == RUN_GOING_ON)
        subscription->ending =
            subscription->pid != 0 || subscription->feed.fd >= 0 ? RUN_LEFT : RUN_ENDED;
    disk_writer_close(subscription->writer, subscription->ending, subscription->code);
    subscription->writer = NULL;
    if (subscription->has_run) {
        push_client_end(subscription->context->push, (uintptr_t)subscription);
        subscription->ended_until_unix_ns = subscription->idle.until_ms * MILLISECOND_NS;
    }
    subscription->has_run = false;
    subscription->ending = RUN_GOING_ON;
    subscription->code = 0;
    forget_process(subscription);
    idle_free(&subscription->idle);
}

/* At once, since the status may be gone when its parent has waited for it. */
static void on_process_end(void *context)
{
    struct subscription *const subscription = context;
    subscription->ending = ending_watch_read(&subscription->process, &subscription->code);
    loop_unwatch(subscription->context->loop, subscription->process.pidfd);
    if (subscription->feed.fd >= 0)
        return;
    const int64_t start_cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    end_run(subscription);
    charge(subscription, start_cpu_ns, 0);
}

/* A gatherer's program changes when it daemonizes. */
static void watch_process(struct subscription *subscription, pid_t pid)
{
    if (pid <= 0 || pid == subscription->pid)
        return;
    forget_process(subscription);
    subscription->pid = pid;
    subscription->ending = RUN_GOING_ON;
    ending_watch_open(&subscription->process, pid);
    loop_watch(subscription->context->loop, subscription->process.pidfd, EPOLLIN,
               &subscription->process_watch);
}

static void pass_on(struct subscription *subscription, const struct chunk *news)
{
    if (subscription->writer)
        subscription->is_saved = disk_writer_add(subscription->writer, news) == 0;
    push_client_add(subscription->context->push, (uintptr_t)subscription, subscription->pushed_name,
                    news);
}

static void repeat_until(struct subscription *subscription, int64_t until_ns)
{
    CLEANUP(chunk_free) struct chunk chunk = {0};
    if (idle_repeat(&subscription->idle, until_ns, &chunk))
        pass_on(subscription, &chunk);
}

void subscription_refuse(struct subscription *subscription, const struct reason *why)
{
    /* A line counts as a connection, so that no user can flood the log. */
    struct share *const share = &subscription->account->connections;
    if (strcmp(why->text, subscription->refusal.text) != 0 && !share_is_spent(share)) {
        share_owe(share, CONNECTION_COST_NS);
        fprintf(stderr, "pprofd: the service \"%s\" of user %u is not %s: %s\n", subscription->name,
                subscription->account->user, subscription_purpose(subscription), why->text);
    }
    subscription->refusal = *why;
}

/* After a connection that could not be made, or that the service ended. */
static void back_off(struct subscription *subscription)
{
    const int64_t now_ns = monotonic_ns();
    const bool had_chunks = subscription->since_unix_ns != 0;
    if (had_chunks && now_ns - subscription->connected_ns >= LASTING_CONNECTION_NS)
        subscription->retry_gap_ns = 0;
    const int64_t shortest_ns = had_chunks ? RETRY_AFTER_CHUNKS_NS : RETRY_AFTER_NOTHING_NS;
    subscription->retry_gap_ns =
        MINIMUM(MAXIMUM(2 * subscription->retry_gap_ns, shortest_ns), RETRY_NS_MAX);
    subscription->retry_ns = now_ns + subscription->retry_gap_ns;
    if (!had_chunks && subscription->retry_gap_ns >= RETRY_TOLD_NS)
        subscription_refuse(subscription, &(struct reason){"it keeps hanging up on the daemon"});
}

static void hang_up(struct subscription *subscription, int error, const struct reason *why)
{
    const int64_t now_ns = monotonic_ns();
    /* If the daemon was held up, nobody knows how long ago the service ended. */
    if (error == -EPIPE && now_ns - subscription->checked_ns < CHECK_GAP_NS_MAX)
        repeat_until(subscription, now_ns);
    if (error != -EPIPE) {
        subscription_refuse(subscription, why);
        end_run(subscription);
    }
    if (error == -EPIPE)
        back_off(subscription);
    else
        subscription->retry_ns = error == -ENOTSUP ? NO_DEADLINE : now_ns + RETRY_NS_MAX;
    loop_unwatch(subscription->context->loop, subscription->feed.fd);
    feed_close(&subscription->feed);
    subscription->is_paused = false;
    subscription->since_unix_ns = 0;
    subscription->checked_ns = now_ns;
    if (subscription->ending != RUN_GOING_ON)
        end_run(subscription);
    subscription->context->on_hang_up.ready(subscription->context->on_hang_up.context);
}

static void take_news(struct subscription *subscription, struct chunk *news)
{
    if (subscription->since_unix_ns == 0)
        subscription->since_unix_ns = chunk_state(news)->since_ms * MILLISECOND_NS;
    subscription->refusal.text[0] = '\0';
    idle_take_news(&subscription->idle, news, monotonic_ns());
    pass_on(subscription, news);
}

/* Takes one chunk at most. Returns whether the connection is open and has nothing more. */
static bool receive(struct subscription *subscription)
{
    const int64_t start_cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    CLEANUP(chunk_free) struct chunk news = {0};
    struct reason why;
    size_t bytes = 0;
    int result = 0;
    for (int i = 0; i < READS_PER_TURN && result == 0; i++)
        result = feed_read(&subscription->feed, &news, &bytes, &why);
    if (result > 0)
        take_news(subscription, &news);
    count_held(subscription);
    if (bytes > 0 && subscription->account->held_bytes > USER_HELD_MIB_MAX * MIB)
        result =
            explain(&why, -ENOBUFS, "its user's services take over the limit of %d MiB of memory",
                    USER_HELD_MIB_MAX);
    if (result < 0 && result != -EAGAIN)
        hang_up(subscription, result, &why);
    charge(subscription, start_cpu_ns, bytes);
    return result == -EAGAIN;
}

/* What is not read stays in the service's history, to be sent later. */
static void on_readable(void *context)
{
    struct subscription *const subscription = context;
    subscription->is_paused = is_over_share(subscription);
    if (subscription->is_paused)
        loop_unwatch(subscription->context->loop, subscription->feed.fd);
    else
        receive(subscription);
}

struct subscription *subscription_new(const struct subscription_context *context,
                                      struct account *account, const char *name)
{
    struct subscription *const subscription = malloc(sizeof *subscription);
    if (!subscription)
        return NULL;
    *subscription = (struct subscription){.context = context,
                                          .account = account,
                                          .feed.fd = -1,
                                          .feed_watch = {on_readable, subscription},
                                          .process_watch = {on_process_end, subscription}};
    (void)snprintf(subscription->name, sizeof subscription->name, "%s", name);
    account->subscription_count++;
    return subscription;
}

void subscription_free(struct subscription *subscription)
{
    end_run(subscription);
    loop_unwatch(subscription->context->loop, subscription->feed.fd);
    feed_close(&subscription->feed);
    count_held(subscription);
    subscription->account->subscription_count--;
    free(subscription);
}

/* A run lasts as long as the process that holds its history. One that /proc does not show is known
 * only by its socket. */
static int64_t identify(pid_t listener, const struct stat *socket)
{
    struct ending_watch watch = {.identity = 0};
    if (listener > 0) {
        ending_watch_open(&watch, listener);
        ending_watch_close(&watch);
    }
    const uint64_t file = hash_word(socket->st_ino + (uint64_t)socket->st_ctim.tv_sec);
    return watch.identity ? watch.identity
                          : (int64_t)hash_word(file + (uint64_t)socket->st_ctim.tv_nsec);
}

static int begin_run(struct subscription *subscription, const struct service *service)
{
    struct disk *const disk = subscription->context->disk;
    if (disk)
        subscription->writer = disk_writer_new(disk, subscription->account->user,
                                               subscription->name, subscription->identity);
    service_label(service, subscription->pushed_name);
    subscription->has_run = !disk || subscription->writer;
    return subscription->has_run ? 0 : -ENOMEM;
}

/* So that no second is taken twice, by this daemon or by the one before it. */
static int64_t resume_unix_ns(const struct subscription *subscription)
{
    if (subscription->idle.until_ms != 0)
        return subscription->idle.until_ms * MILLISECOND_NS;
    if (subscription->writer)
        return disk_writer_stored_until_ns(subscription->writer);
    return MAXIMUM(subscription->context->started_unix_ns, subscription->ended_until_unix_ns);
}

static int connect_feed(struct subscription *subscription, int directory_fd,
                        const struct service *service)
{
    CLEANUP(close_fd) int fd = service_connect(directory_fd, service);
    if (fd < 0)
        return fd;
    struct ucred peer = {0};
    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    const int64_t identity = identify(peer.pid, &service->file);
    if (identity != subscription->identity) {
        end_run(subscription);
        subscription->retry_gap_ns = subscription->ended_until_unix_ns = 0;
    }
    subscription->identity = identity;
    if (!subscription->has_run && begin_run(subscription, service) < 0)
        return -ENOMEM;
    const int64_t since_unix_ns = resume_unix_ns(subscription);
    idle_free(&subscription->idle);
    subscription->idle.until_ms = since_unix_ns / MILLISECOND_NS;
    watch_process(subscription, service->is_gatherer ? service->pid : peer.pid);
    int error = feed_open(&subscription->feed, take_fd(&fd), since_unix_ns);
    if (error == 0)
        error = loop_watch(subscription->context->loop, subscription->feed.fd, EPOLLIN,
                           &subscription->feed_watch);
    if (error < 0)
        feed_close(&subscription->feed);
    return error;
}

int64_t subscription_follow(struct subscription *subscription, int directory_fd,
                            const struct service *service)
{
    const bool is_same_socket = service_has_socket(service, &subscription->socket);
    const int64_t soon_ns = monotonic_ns() + FOLLOW_AGAIN_NS;
    if (subscription->feed.fd >= 0) {
        if (is_same_socket && service->is_gatherer)
            watch_process(subscription, service->pid);
        const bool awaits_program = is_same_socket && service->is_gatherer &&
                                    subscription->pid == 0 && subscription->since_unix_ns == 0;
        return awaits_program ? soon_ns : NO_DEADLINE;
    }
    if (is_same_socket && monotonic_ns() < subscription->retry_ns)
        return subscription->retry_ns;
    if (share_is_spent(&subscription->account->connections) || is_over_share(subscription))
        return soon_ns;
    const int64_t start_cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    share_owe(&subscription->account->connections, CONNECTION_COST_NS);
    if (!is_same_socket)
        subscription->retry_gap_ns = 0;
    subscription->socket = service->file;
    const int error = connect_feed(subscription, directory_fd, service);
    subscription->checked_ns = subscription->connected_ns = monotonic_ns();
    if (error < 0)
        back_off(subscription);
    charge(subscription, start_cpu_ns, 0);
    if (error < 0)
        return subscription->retry_ns;
    return service->pid < 0 ? soon_ns : NO_DEADLINE;
}

/* A service that is frozen sends nothing, but its run goes on. */
static void note_if_alive(const struct subscription *subscription)
{
    if (subscription->writer && subscription->pid != 0 && subscription->process.pidfd >= 0 &&
        poll(&(struct pollfd){subscription->process.pidfd, POLLIN, 0}, 1, 0) == 0)
        disk_writer_note_end(subscription->writer, clock_ns(CLOCK_REALTIME));
}

void subscription_tick(struct subscription *subscription)
{
    const int64_t now_ns = monotonic_ns();
    const bool is_open = subscription->feed.fd >= 0;
    note_if_alive(subscription);
    if (is_open && is_over_share(subscription))
        return;
    if (subscription->is_paused)
        subscription->is_paused = loop_watch(subscription->context->loop, subscription->feed.fd,
                                             EPOLLIN, &subscription->feed_watch) < 0;
    const bool is_silent = is_open && receive(subscription) && subscription->feed.bytes.size == 0;
    const int64_t start_cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    if (is_silent) {
        subscription->checked_ns = now_ns;
        repeat_until(subscription, now_ns - WAKING_NS);
    }
    if (!is_open && subscription->has_run &&
        (subscription->pid == 0 || now_ns - subscription->checked_ns > ENDING_WAIT_NS))
        end_run(subscription);
    if (subscription->pid != 0 && subscription->ending == RUN_GOING_ON)
        ending_watch_refresh(&subscription->process);
    charge(subscription, start_cpu_ns, 0);
}
