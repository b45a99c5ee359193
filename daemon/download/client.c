#include "daemon/download/client.h"

#include "collector/base/clock.h"
#include "collector/base/explain.h"
#include "collector/base/parse.h"
#include "collector/symbol/debug_cache.h"
#include "daemon/download/protocol.h"
#include "daemon/supervise/helper.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum {
    FILES_MAX = 4096,
    /* So few that their replies fit the socket's buffer, however long nobody reads them. */
    SENT_MAX = 64,
    /* The pause before a file is asked for again grows by this factor each time. */
    PAUSE_GROWTH = 4,
    NOT_FOUND_ATTEMPTS_MAX = 3,
    ATTEMPTS_MAX = 8,
    START_WAIT_MS = 10000,
    SIGNAL_CHECK_MS = 100,
};

#define FAILED_PAUSE_NS (10 * SECOND_NS)
/* Longer than libdebuginfod's own memory of a miss. */
#define NOT_FOUND_PAUSE_NS (900 * SECOND_NS)

struct download {
    struct build_id id;
    struct download_status status;
    bool is_sent; /* while it is under way */
    unsigned attempts;
    int64_t next_attempt_ns;
};

static struct {
    pthread_mutex_t lock; /* over all but `helper.pid` */
    struct helper helper;
    struct buffer list; /* struct download */
    size_t under_way;
    size_t sent;
    uint64_t done;
} downloads = {.lock = PTHREAD_MUTEX_INITIALIZER, .helper.socket = -1};

#define FOR_EACH_DOWNLOAD(each)                                                                    \
    for (size_t i_ = 0; i_ < BUFFER_COUNT(&downloads.list, struct download); i_++)                 \
        for (struct download *each = (struct download *)downloads.list.data + i_; each; each = NULL)

static struct download *find(const struct build_id *id)
{
    FOR_EACH_DOWNLOAD(download)
    if (build_id_equal(&download->id, id))
        return download;
    return NULL;
}

/* One that succeeded is asked for again only if the cache has lost it. */
static void finish(struct download *download, int error)
{
    downloads.under_way--;
    downloads.sent -= download->is_sent;
    downloads.done += error == 0;
    download->is_sent = false;
    download->status = (struct download_status){error == 0         ? DOWNLOAD_DONE
                                                : error == -ENOENT ? DOWNLOAD_NOT_FOUND
                                                                   : DOWNLOAD_FAILED,
                                                error};
    int64_t pause_ns = error == -ENOENT ? NOT_FOUND_PAUSE_NS : FAILED_PAUSE_NS;
    for (unsigned i = 1; i < download->attempts; i++)
        pause_ns *= PAUSE_GROWTH;
    const bool is_last = error == -EFBIG || download->attempts >= ATTEMPTS_MAX ||
                         (error == -ENOENT && download->attempts >= NOT_FOUND_ATTEMPTS_MAX);
    download->next_attempt_ns = is_last ? INT64_MAX : monotonic_ns() + pause_ns;
}

/* False once the other process has ended. */
static bool receive_replies(void)
{
    struct download_reply reply;
    ssize_t size;
    while ((size = recv(downloads.helper.socket, &reply, sizeof reply, MSG_DONTWAIT)) ==
           sizeof reply) {
        struct download *const download = reply.id.size <= BUILD_ID_MAX ? find(&reply.id) : NULL;
        if (download && download->is_sent)
            finish(download, reply.error > 0 || reply.error == INT32_MIN ? -EPROTO : reply.error);
    }
    return size < 0 && (errno == EAGAIN || errno == EINTR);
}

/* With the lock. There is no thread for this: whoever wants to know does it. */
static void exchange(void)
{
    const bool is_alive = downloads.under_way == 0 || receive_replies();
    if (is_alive && downloads.under_way == downloads.sent)
        return;
    FOR_EACH_DOWNLOAD(download)
    {
        if (download->status.state != DOWNLOAD_UNDER_WAY)
            continue;
        if (!is_alive) {
            finish(download, -EPIPE);
        } else if (!download->is_sent && downloads.sent < SENT_MAX) {
            download->is_sent = send(downloads.helper.socket, &download->id, sizeof download->id,
                                     MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
            downloads.sent += download->is_sent;
        }
    }
}

static void request(const struct build_id *id)
{
    pthread_mutex_lock(&downloads.lock);
    struct download *download = find(id);
    if (!download && BUFFER_COUNT(&downloads.list, struct download) < FILES_MAX &&
        buffer_append(&downloads.list, &(struct download){.id = *id}, sizeof *download) == 0)
        download = find(id);
    if (download && download->status.state != DOWNLOAD_UNDER_WAY &&
        monotonic_ns() >= download->next_attempt_ns) {
        download->status.state = DOWNLOAD_UNDER_WAY;
        download->attempts++;
        downloads.under_way++;
    }
    exchange();
    pthread_mutex_unlock(&downloads.lock);
}

static struct download_status read_status(const struct build_id *id)
{
    pthread_mutex_lock(&downloads.lock);
    exchange();
    const struct download *const download = find(id);
    const struct download_status status = download ? download->status : (struct download_status){0};
    pthread_mutex_unlock(&downloads.lock);
    return status;
}

static uint64_t count_done(void)
{
    pthread_mutex_lock(&downloads.lock);
    exchange();
    const uint64_t done = downloads.done;
    pthread_mutex_unlock(&downloads.lock);
    return done;
}

static size_t count_under_way(void)
{
    pthread_mutex_lock(&downloads.lock);
    exchange();
    const size_t count = downloads.under_way;
    pthread_mutex_unlock(&downloads.lock);
    return count;
}

static bool is_told_to_stop(void)
{
    sigset_t pending;
    return sigpending(&pending) == 0 &&
           (sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM));
}

bool downloads_await(int64_t deadline_ns)
{
    while (count_under_way() > 0) {
        if (monotonic_ns() >= deadline_ns || is_told_to_stop())
            return false;
        poll(&(struct pollfd){downloads.helper.socket, POLLIN, 0}, 1, SIGNAL_CHECK_MS);
    }
    return true;
}

static int start_helper(struct reason *why)
{
    const char *const urls = getenv("DEBUGINFOD_URLS");
    if (!urls || parse_is_word(urls, ""))
        return explain(why, -ENOENT,
                       "DEBUGINFOD_URLS is not set: put the URL of a debuginfod server in it");
    if (!debug_cache_folder()[0])
        return explain(why, -ENOENT, "the cache's path is too long: set DEBUGINFOD_CACHE_PATH");
    const int error = helper_start_sibling(&downloads.helper, DOWNLOADER_NAME, debug_cache_folder(),
                                           SOCK_SEQPACKET, why);
    if (error < 0)
        return error;
    if (poll(&(struct pollfd){downloads.helper.socket, POLLIN, 0}, 1, START_WAIT_MS) != 1 ||
        recv(downloads.helper.socket, why, sizeof *why, 0) != sizeof *why)
        return explain(why, -EPIPE, DOWNLOADER_NAME " did not start");
    return why->text[0] ? -EIO : 0;
}

void downloads_open(const struct settings *settings)
{
    static const struct downloader downloader = {request, read_status, count_done};
    struct reason why;
    debug_cache_locate(settings);
    if (!settings->debuginfod)
        return;
    if (start_helper(&why) == 0) {
        debug_cache_use_downloader(&downloader);
        return;
    }
    helper_kill(&downloads.helper);
    (void)fprintf(stderr, "pprofd: warning: --debuginfod will download nothing; %.*s\n",
                  (int)sizeof why.text, why.text);
}

bool downloads_are_on(void)
{
    return downloads.helper.pid > 0;
}

void downloads_close(void)
{
    if (!downloads_are_on())
        return;
    pthread_mutex_lock(&downloads.lock);
    helper_close_socket(&downloads.helper);
    pthread_mutex_unlock(&downloads.lock);
    waitpid(downloads.helper.pid, NULL, 0);
    downloads.helper.pid = 0;
}
