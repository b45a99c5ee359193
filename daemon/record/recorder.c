#include "daemon/record/recorder.h"

#include "collector/base/clock.h"
#include "collector/base/explain.h"
#include "daemon/descriptors.h"
#include "daemon/disk/disk.h"
#include "daemon/record/link.h"
#include "daemon/record/store_process.h"
#include "proto/chunk_bytes.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum { INTERVAL_MS = 1000 };

/* Names that are stored in a hurry stay as they are, so the last news gets longer. */
#define NAMING_NS SECOND_NS
#define LAST_NAMING_NS (10 * SECOND_NS)
/* How long an answer, or the program's end, waits for the disk. */
#define ANSWER_WAIT_NS (2 * SECOND_NS)
#define READ_WAIT_NS (25 * SECOND_NS)
#define CLOSE_WAIT_NS (10 * SECOND_NS)

static int lose_store_process(struct recorder *recorder)
{
    close(take_fd(&recorder->socket));
    (void)fputs("pprofd: no longer recording, since pprofd-store has ended or is stuck\n", stderr);
    return -EPIPE;
}

/* Fills an empty buffer. */
static int await_reply(struct recorder *recorder, int64_t wait_ns, struct link_header *reply,
                       struct buffer *body)
{
    if (poll(&(struct pollfd){recorder->socket, POLLIN, 0}, 1, (int)(wait_ns / MILLISECOND_NS)) !=
        1)
        return -ETIMEDOUT;
    recorder->awaits_reply = false;
    if (link_receive(recorder->socket, reply, body) < 0)
        return lose_store_process(recorder);
    (void)fputs(reply->notices, stderr);
    return 0;
}

/* Nothing is sent to a process that is still busy, so sending never waits for the disk. */
static int await_readiness(struct recorder *recorder, int64_t wait_ns)
{
    struct link_header reply;
    CLEANUP(buffer_free) struct buffer body = {0};
    if (recorder->socket < 0)
        return -EPIPE;
    return recorder->awaits_reply ? await_reply(recorder, wait_ns, &reply, &body) : 0;
}

static int call(struct recorder *recorder, enum link_request kind, const struct buffer *body,
                int64_t wait_ns, struct buffer *answer, struct reason *why)
{
    struct link_header header = {.code = kind};
    int error = await_readiness(recorder, wait_ns);
    if (error == 0 && link_send(recorder->socket, &header, body) < 0)
        error = lose_store_process(recorder);
    recorder->awaits_reply |= error == 0;
    if (error == 0)
        error = await_reply(recorder, wait_ns, &header, answer);
    if (error < 0)
        return explain(why, error, "the store %s does not answer", recorder->settings->store);
    *why = header.why;
    return header.code;
}

static int encode_news(struct recorder *recorder, int64_t naming_ns, struct buffer *bytes)
{
    const struct profile_service *const service = recorder->service;
    CLEANUP(news_free) struct news news = {0};
    CLEANUP(chunk_free) struct chunk chunk = {0};
    int error = service->take_news(service->context, recorder->follower, &news);
    const int64_t now_ns = monotonic_ns();
    recorder->origin.kinds = service->kinds & ~service->kinds_off;
    if (error == 0)
        error = chunk_from_news(&news, &recorder->origin, recorder->symbolizer, now_ns + naming_ns,
                                &chunk);
    symbolizer_rest(recorder->symbolizer);
    return error < 0 ? error : chunk_encode(&chunk, &(struct chunk_mark){0}, bytes);
}

/* News tells how the live heap changed, so once some is lost, all that is live must be told again.
 */
static void follow_afresh(struct recorder *recorder)
{
    const struct profile_service *const service = recorder->service;
    struct follower *fresh;
    if (!recorder->has_lost_news)
        (void)fprintf(stderr, "pprofd: the store %s lacks a second that was too large for memory\n",
                      recorder->settings->store);
    recorder->has_lost_news = true;
    if (service->follow(service->context, clock_ns(CLOCK_REALTIME), -1, &fresh) < 0)
        return;
    service->unfollow(service->context, recorder->follower);
    recorder->follower = fresh;
}

/* With the lock. While the disk is slow, the news waits in the history's journal. */
static int record(struct recorder *recorder, int64_t naming_ns, int64_t wait_ns)
{
    CLEANUP(buffer_free) struct buffer bytes = {0};
    CLEANUP(buffer_free) struct buffer answer = {0};
    struct reason why;
    int error =
        await_readiness(recorder, recorder->awaits_reply && wait_ns < CLOSE_WAIT_NS ? 0 : wait_ns);
    if (error == 0)
        error = encode_news(recorder, naming_ns, &bytes);
    if (error == 0)
        error = call(recorder, LINK_ADD, &bytes, wait_ns, &answer, &why);
    if (error == -ENOMEM || error == -EFBIG)
        follow_afresh(recorder);
    return error;
}

/* An idle program is recorded as often as a busy one. If it hangs and is killed along with pprofd,
 * nothing else could tell for how long it had waited. */
static void *record_each_second(void *context)
{
    struct recorder *const recorder = context;
    prctl(PR_SET_NAME, "pprofd-record");
    int64_t wait_ms = 0;
    while (poll(&(struct pollfd){recorder->stop_fd, POLLIN, 0}, 1, (int)wait_ms) != 1) {
        const int64_t start_ns = monotonic_ns();
        pthread_mutex_lock(&recorder->lock);
        record(recorder, NAMING_NS, ANSWER_WAIT_NS);
        pthread_mutex_unlock(&recorder->lock);
        wait_ms =
            MAXIMUM(INTERVAL_MS - (monotonic_ns() - start_ns) / MILLISECOND_NS, INTERVAL_MS / 4);
    }
    return NULL;
}

static int read_profile(struct recorder *recorder, const struct profile_query *query,
                        struct snapshot *snapshot, struct reason *why)
{
    CLEANUP(buffer_free) struct buffer answer = {0};
    CLEANUP(chunk_free) struct chunk chunk = {0};
    CLEANUP(snapshot_free) struct snapshot stored = {0};
    const struct buffer body = {.data = (void *)query, .size = sizeof *query};
    int error = call(recorder, LINK_PROFILE, &body, READ_WAIT_NS, &answer, why);
    if (error == 0)
        error = chunk_decode(answer.data, answer.size, &chunk);
    if (error == 0)
        error = stored_snapshot(&chunk, query->kind, &stored);
    if (error == 0) {
        const struct snapshot replaced = *snapshot;
        *snapshot = stored;
        stored = replaced;
    }
    return error == -ESRCH ? -ERANGE : error;
}

static void unlock(struct recorder *const *recorder)
{
    pthread_mutex_unlock(&(*recorder)->lock);
}

static int complete(void *context, const struct profile_query *query, bool is_held,
                    struct snapshot *snapshot, struct reason *why)
{
    CLEANUP(unlock) struct recorder *const recorder = context;
    pthread_mutex_lock(&recorder->lock);
    const int unwritten = record(recorder, NAMING_NS, ANSWER_WAIT_NS);
    if (is_held &&
        (query->from_unix_ns == 0 || snapshot->time_unix_ns <= query->from_unix_ns + SECOND_NS / 2))
        return 0;
    const int error =
        is_held && unwritten < 0 ? unwritten : read_profile(recorder, query, snapshot, why);
    if (error < 0 && is_held)
        snapshot_add_comment(snapshot,
                             "the store %s cannot be used just now, so this is from memory alone",
                             recorder->settings->store);
    return is_held ? 0 : error;
}

static int read_timeline(void *context, const struct timeline_query *query,
                         struct timeline *timeline)
{
    CLEANUP(unlock) struct recorder *const recorder = context;
    CLEANUP(buffer_free) struct buffer answer = {0};
    struct reason why;
    pthread_mutex_lock(&recorder->lock);
    const struct buffer body = {.data = (void *)query, .size = sizeof *query};
    int error = record(recorder, NAMING_NS, ANSWER_WAIT_NS);
    if (error == 0)
        error = call(recorder, LINK_TIMELINE, &body, READ_WAIT_NS, &answer, &why);
    if (error != 0 || answer.size < sizeof *timeline)
        return recorder->service->read_timeline(recorder->service->context, query, timeline);
    const struct timeline *const sent = answer.data;
    const char *const points = (const char *)(sent + 1);
    *timeline = (struct timeline){sent->start_unix_ns, sent->step_ns,
                                  .oldest_unix_ns = sent->oldest_unix_ns};
    error = buffer_append(&timeline->points, points, sent->points.size);
    return error < 0 ? error
                     : buffer_append(&timeline->runs, points + sent->points.size, sent->runs.size);
}

/* Signals are for the gatherer, whose end closes the socket. */
static void become_store_process(int socket, const struct settings *settings, pid_t pid)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    prctl(PR_SET_NAME, "pprofd-store");
    descriptors_release_standard(STDERR_FILENO);
    descriptors_close_others(&socket, 1);
    store_process_run(socket, settings, pid);
    _exit(EXIT_SUCCESS);
}

int recorder_open(struct recorder *recorder, const struct settings *settings, pid_t pid,
                  struct reason *why)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return explain_errno(why, -errno, "cannot start pprofd-store");
    CLEANUP(close_fd) int ours = ends[0];
    CLEANUP(close_fd) const int theirs = ends[1];
    const struct timeval limit = {.tv_sec = CLOSE_WAIT_NS / SECOND_NS};
    setsockopt(ours, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
    setsockopt(ours, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
    const pid_t child = fork();
    if (child == 0)
        become_store_process(theirs, settings, pid);
    if (child < 0)
        return explain_errno(why, -errno, "cannot start pprofd-store");
    *recorder = (struct recorder){.settings = settings,
                                  .store_pid = child,
                                  .for_web = {recorder, complete, read_timeline},
                                  .stop_fd = -1,
                                  .lock = PTHREAD_MUTEX_INITIALIZER,
                                  .socket = take_fd(&ours)};
    return 0;
}

int recorder_start(struct recorder *recorder, const struct profile_service *service, pid_t pid,
                   const struct buffer *command_line, struct reason *why)
{
    if (!recorder->settings)
        return 0;
    recorder->service = service;
    recorder->origin = (struct chunk_origin){
        pid, command_line->data, command_line->size, .hz = recorder->settings->hz,
        .heap_rate_bytes = recorder->settings->heap_rate_bytes};
    recorder->symbolizer = symbolizer_new(service->open_module, service->context);
    recorder->stop_fd = eventfd(0, EFD_CLOEXEC);
    int error = recorder->symbolizer && recorder->stop_fd >= 0 ? 0 : -ENOMEM;
    if (error == 0)
        error = service->follow(service->context, 0, -1, &recorder->follower);
    if (error == 0 &&
        (error = -pthread_create(&recorder->thread, NULL, record_each_second, recorder)) < 0) {
        service->unfollow(service->context, recorder->follower);
    }
    recorder->has_started = error == 0;
    return error < 0 ? explain_errno(why, error, "cannot start recording") : 0;
}

const struct web_store *recorder_for_web(const struct recorder *recorder)
{
    return recorder->has_started ? &recorder->for_web : NULL;
}

void recorder_close(struct recorder *recorder)
{
    CLEANUP(buffer_free) struct buffer answer = {0};
    struct reason why;
    if (!recorder->settings)
        return;
    if (recorder->has_started) {
        eventfd_write(recorder->stop_fd, 1);
        pthread_join(recorder->thread, NULL);
        record(recorder, LAST_NAMING_NS, CLOSE_WAIT_NS);
        recorder->service->unfollow(recorder->service->context, recorder->follower);
    }
    const int error = call(recorder, LINK_END, &(struct buffer){0},
                           recorder->awaits_reply ? 0 : CLOSE_WAIT_NS, &answer, &why);
    if (error == -ETIMEDOUT)
        (void)fprintf(stderr, "pprofd: %s, and may lack the end of this run\n", why.text);
    close_fd(&recorder->socket);
    close_fd(&recorder->stop_fd);
    waitpid(recorder->store_pid, NULL, error == 0 ? 0 : WNOHANG);
    symbolizer_free(recorder->symbolizer);
    *recorder = (struct recorder){0};
}
