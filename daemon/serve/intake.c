#include "daemon/serve/intake.h"

#include "collector/base/explain.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

enum { USER_HELD_MIB_MAX = 512, READS_PER_TURN = 16 };
static const struct share_rates service_rates = {10, 1 << 20}, user_rates = {3, 4 << 20};
/* Four a second, after the first 240. Each may be a new run. */
#define CONNECTION_COST_NS (250 * MILLISECOND_NS)
#define RETRY_NS (100 * MILLISECOND_NS)
#define RETRY_AFTER_FAULT_NS (30 * SECOND_NS)
/* A large process takes a while to end after its descriptors have closed. */
#define ENDING_WAIT_NS (10 * SECOND_NS)
/* A service that wakes takes up to this long to say so. */
#define WAKING_NS SECOND_NS
#define CHECK_GAP_NS_MAX (3 * SECOND_NS)

static void count_held(struct intake *intake)
{
    const size_t held = intake->feed.bytes.size + chunk_memory_bytes(&intake->idle.recent) +
                        (intake->writer ? disk_writer_memory_bytes(intake->writer) : 0);
    intake->account->held_bytes += held - intake->held_bytes;
    intake->held_bytes = held;
}

static void charge(struct intake *intake, int64_t start_cpu_ns, size_t bytes)
{
    const int64_t spent_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_cpu_ns;
    share_charge(&intake->work, &service_rates, spent_ns, bytes);
    share_charge(&intake->account->work, &user_rates, spent_ns, bytes);
    count_held(intake);
}

static bool is_over_share(const struct intake *intake)
{
    return share_is_spent(&intake->work) || share_is_spent(&intake->account->work);
}

static void forget_process(struct intake *intake)
{
    if (intake->pid == 0)
        return;
    loop_unwatch(intake->context->loop, intake->process.pidfd);
    ending_watch_close(&intake->process);
    intake->pid = 0;
}

static void end_run(struct intake *intake)
{
    if (intake->pid != 0 && intake->ending == RUN_GOING_ON)
        intake->ending = ending_watch_read(&intake->process, &intake->code);
    if (intake->ending == RUN_GOING_ON)
        intake->ending = intake->pid != 0 || intake->feed.fd >= 0 ? RUN_LEFT : RUN_ENDED;
    disk_writer_close(intake->writer, intake->ending, intake->code);
    intake->writer = NULL;
    intake->ending = RUN_GOING_ON;
    intake->code = 0;
    forget_process(intake);
    idle_free(&intake->idle);
}

/* At once, since the status may be gone when its parent has waited for it. */
static void on_process_end(void *context)
{
    struct intake *const intake = context;
    intake->ending = ending_watch_read(&intake->process, &intake->code);
    loop_unwatch(intake->context->loop, intake->process.pidfd);
    if (intake->feed.fd >= 0)
        return;
    const int64_t start_cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    end_run(intake);
    charge(intake, start_cpu_ns, 0);
}

/* A gatherer's program changes when it daemonizes. */
static void watch_process(struct intake *intake, pid_t pid)
{
    if (pid <= 0 || pid == intake->pid)
        return;
    forget_process(intake);
    intake->pid = pid;
    intake->ending = RUN_GOING_ON;
    ending_watch_open(&intake->process, pid);
    loop_watch(intake->context->loop, intake->process.pidfd, EPOLLIN, &intake->process_watch);
}

static void repeat_until(struct intake *intake, int64_t until_ns)
{
    CLEANUP(chunk_free) struct chunk chunk = {0};
    if (idle_repeat(&intake->idle, until_ns, &chunk))
        intake->is_saved = disk_writer_add(intake->writer, &chunk) == 0;
}

void intake_refuse(struct intake *intake, const struct reason *why)
{
    /* A line counts as a connection, so that no user can flood the log. */
    struct share *const share = &intake->account->connections;
    if (strcmp(why->text, intake->refusal.text) != 0 && !share_is_spent(share)) {
        share_owe(share, CONNECTION_COST_NS);
        fprintf(stderr, "pprofd: the service \"%s\" of user %u is not stored: %s\n", intake->name,
                intake->account->user, why->text);
    }
    intake->refusal = *why;
}

static void hang_up(struct intake *intake, int error, const struct reason *why)
{
    const int64_t now_ns = monotonic_ns();
    /* If the daemon was held up, nobody knows how long ago the service ended. */
    if (error == -EPIPE && now_ns - intake->checked_ns < CHECK_GAP_NS_MAX)
        repeat_until(intake, now_ns);
    if (error != -EPIPE) {
        intake_refuse(intake, why);
        end_run(intake);
    }
    if (error == -EPIPE)
        intake->retry_ns = now_ns + (intake->since_unix_ns != 0 ? RETRY_NS : SECOND_NS);
    else
        intake->retry_ns = error == -ENOTSUP ? INT64_MAX : now_ns + RETRY_AFTER_FAULT_NS;
    loop_unwatch(intake->context->loop, intake->feed.fd);
    feed_close(&intake->feed);
    intake->is_paused = false;
    intake->since_unix_ns = 0;
    intake->checked_ns = now_ns;
    if (intake->ending != RUN_GOING_ON)
        end_run(intake);
    intake->context->on_hang_up.ready(intake->context->on_hang_up.context);
}

static void store_news(struct intake *intake, struct chunk *news)
{
    if (intake->since_unix_ns == 0)
        intake->since_unix_ns = chunk_state(news)->since_ms * MILLISECOND_NS;
    intake->refusal.text[0] = '\0';
    idle_take_news(&intake->idle, news, monotonic_ns());
    intake->is_saved = disk_writer_add(intake->writer, news) == 0;
}

/* Takes one chunk at most. Returns whether the connection is open and has nothing more. */
static bool receive(struct intake *intake)
{
    const int64_t start_cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    CLEANUP(chunk_free) struct chunk news = {0};
    struct reason why;
    size_t bytes = 0;
    int result = 0;
    for (int i = 0; i < READS_PER_TURN && result == 0; i++)
        result = feed_read(&intake->feed, &news, &bytes, &why);
    if (result > 0)
        store_news(intake, &news);
    count_held(intake);
    if (bytes > 0 && intake->account->held_bytes > USER_HELD_MIB_MAX * MIB)
        result =
            explain(&why, -ENOBUFS, "its user's services take over the limit of %d MiB of memory",
                    USER_HELD_MIB_MAX);
    if (result < 0 && result != -EAGAIN)
        hang_up(intake, result, &why);
    charge(intake, start_cpu_ns, bytes);
    return result == -EAGAIN;
}

/* What is not read stays in the service's history, to be sent later. */
static void on_readable(void *context)
{
    struct intake *const intake = context;
    intake->is_paused = is_over_share(intake);
    if (intake->is_paused)
        loop_unwatch(intake->context->loop, intake->feed.fd);
    else
        receive(intake);
}

struct intake *intake_new(const struct intake_context *context, struct account *account,
                          const char *name)
{
    struct intake *const intake = malloc(sizeof *intake);
    if (!intake)
        return NULL;
    *intake = (struct intake){.context = context,
                              .account = account,
                              .feed.fd = -1,
                              .feed_watch = {on_readable, intake},
                              .process_watch = {on_process_end, intake}};
    (void)snprintf(intake->name, sizeof intake->name, "%s", name);
    account->intake_count++;
    return intake;
}

void intake_free(struct intake *intake)
{
    end_run(intake);
    loop_unwatch(intake->context->loop, intake->feed.fd);
    feed_close(&intake->feed);
    count_held(intake);
    intake->account->intake_count--;
    free(intake);
}

/* A run lasts as long as the process that holds its history. One in another PID namespace is known
 * only by its socket. */
static int64_t identify(pid_t listener, const struct stat *socket)
{
    if (listener <= 0)
        return (int64_t)hash_word(hash_word(socket->st_ino + (uint64_t)socket->st_ctim.tv_sec) +
                                  (uint64_t)socket->st_ctim.tv_nsec);
    struct ending_watch watch;
    ending_watch_open(&watch, listener);
    ending_watch_close(&watch);
    return watch.identity;
}

static int connect_feed(struct intake *intake, int directory_fd, const struct service *service)
{
    CLEANUP(close_fd) int fd = service_connect(directory_fd, service);
    if (fd < 0)
        return fd;
    struct ucred peer = {0};
    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    const int64_t identity = identify(peer.pid, &service->file);
    if (identity != intake->identity)
        end_run(intake);
    intake->identity = identity;
    if (!intake->writer)
        intake->writer =
            disk_writer_new(intake->context->disk, intake->account->user, intake->name, identity);
    if (!intake->writer)
        return -ENOMEM;
    const int64_t since_unix_ns = intake->idle.until_ms != 0
                                      ? intake->idle.until_ms * MILLISECOND_NS
                                      : disk_writer_stored_until_ns(intake->writer);
    idle_free(&intake->idle);
    watch_process(intake, service->is_gatherer ? service->pid : peer.pid);
    int error = feed_open(&intake->feed, take_fd(&fd), since_unix_ns);
    if (error == 0)
        error = loop_watch(intake->context->loop, intake->feed.fd, EPOLLIN, &intake->feed_watch);
    if (error < 0)
        feed_close(&intake->feed);
    return error;
}

bool intake_follow(struct intake *intake, int directory_fd, const struct service *service)
{
    const bool is_same_socket = service_has_socket(service, &intake->socket);
    if (intake->feed.fd >= 0) {
        if (is_same_socket && service->is_gatherer)
            watch_process(intake, service->pid);
        return is_same_socket && service->is_gatherer && intake->pid == 0 &&
               intake->since_unix_ns == 0;
    }
    if (is_same_socket && monotonic_ns() < intake->retry_ns)
        return intake->retry_ns != INT64_MAX;
    if (share_is_spent(&intake->account->connections) || is_over_share(intake))
        return true;
    const int64_t start_cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    share_owe(&intake->account->connections, CONNECTION_COST_NS);
    intake->socket = service->file;
    const int error = connect_feed(intake, directory_fd, service);
    intake->checked_ns = monotonic_ns();
    intake->retry_ns = intake->checked_ns + SECOND_NS;
    charge(intake, start_cpu_ns, 0);
    return error < 0 || service->pid < 0;
}

void intake_tick(struct intake *intake)
{
    const int64_t now_ns = monotonic_ns();
    const bool is_open = intake->feed.fd >= 0;
    if (is_open && is_over_share(intake))
        return;
    if (intake->is_paused)
        intake->is_paused =
            loop_watch(intake->context->loop, intake->feed.fd, EPOLLIN, &intake->feed_watch) < 0;
    const bool is_silent = is_open && receive(intake) && intake->feed.bytes.size == 0;
    const int64_t start_cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    if (is_silent) {
        intake->checked_ns = now_ns;
        repeat_until(intake, now_ns - WAKING_NS);
    }
    if (!is_open && intake->writer &&
        (intake->pid == 0 || now_ns - intake->checked_ns > ENDING_WAIT_NS))
        end_run(intake);
    if (intake->pid != 0 && intake->ending == RUN_GOING_ON)
        ending_watch_refresh(&intake->process);
    charge(intake, start_cpu_ns, 0);
}
