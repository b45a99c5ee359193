/* pprofd-download, the only program of ours that links libdebuginfod. It downloads the debug
 * files that it is asked for into the cache, and reads none of them. See protocol.h. */
#include "collector/base/clock.h"
#include "collector/base/explain.h"
#include "collector/base/parse.h"
#include "daemon/descriptors.h"
#include "daemon/download/confinement.h"
#include "daemon/download/protocol.h"

#include <elfutils/debuginfod.h>
#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/statvfs.h>

enum { WORKER_COUNT = 4, STOP_WAIT_SECONDS = 3, DESCRIPTORS_MAX = 1024 };

/* Unless the user has set libdebuginfod's variables, whose own default is no limit. */
#define MAXSIZE_DEFAULT "4294967296"
#define MAXTIME_DEFAULT "900"

struct service {
    int socket;
    const char *folder;
    int64_t bytes_max; /* 0 for no limit */
    _Atomic bool is_stopping;
};

struct transfer {
    const struct service *service;
    int refusal; /* why we ended it, or 0 */
};

/* No file takes more than half of the space that was free, which the program may need. */
static bool has_room(const char *folder, uint64_t received, uint64_t size)
{
    struct statvfs space;
    return statvfs(folder, &space) < 0 || space.f_blocks == 0 ||
           size <= (space.f_bavail * space.f_frsize + received) / 2;
}

/* libdebuginfod itself checks only the size that a server announces, if it does. */
static int check_progress(debuginfod_client *client, long received, long announced)
{
    struct transfer *const transfer = debuginfod_get_user_data(client);
    const struct service *const service = transfer->service;
    const long size = MAXIMUM(MAXIMUM(received, announced), 0);
    if (service->is_stopping)
        transfer->refusal = -ECANCELED;
    else if (!debuginfod_get_url(client)) /* it is connecting, or cleaning the cache */
        return 0;
    else if (service->bytes_max > 0 && size > service->bytes_max)
        transfer->refusal = -EFBIG;
    else if (!has_room(service->folder, (uint64_t)MAXIMUM(received, 0), (uint64_t)size))
        transfer->refusal = -ENOSPC;
    return transfer->refusal != 0;
}

static int download(const struct service *service, const struct build_id *id)
{
    debuginfod_client *const client = debuginfod_begin();
    if (!client)
        return -ENOSYS;
    struct transfer transfer = {service, 0};
    debuginfod_set_user_data(client, &transfer);
    debuginfod_set_progressfn(client, check_progress);
    CLEANUP(close_fd) const int fd = debuginfod_find_debuginfo(client, id->bytes, id->size, NULL);
    debuginfod_end(client);
    return fd >= 0 ? 0 : transfer.refusal < 0 ? transfer.refusal : fd;
}

static void *work(void *context)
{
    const struct service *const service = context;
    struct download_reply reply = {0};
    while (recv(service->socket, &reply.id, sizeof reply.id, 0) == sizeof reply.id &&
           !service->is_stopping) {
        const bool is_valid = reply.id.size > 0 && reply.id.size <= BUILD_ID_MAX;
        reply.error = is_valid ? download(service, &reply.id) : -EINVAL;
        send(service->socket, &reply, sizeof reply, MSG_NOSIGNAL);
    }
    return NULL;
}

static void set_default(const char *variable, const char *value)
{
    const char *const given = getenv(variable);
    if (!given || parse_is_word(given, ""))
        setenv(variable, value, true);
}

/* Signals are for the process that started us, whose end closes the socket. */
static int prepare(struct service *service, struct reason *why)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    descriptors_release_standard(getenv("DEBUGINFOD_VERBOSE") ? STDOUT_FILENO : STDERR_FILENO);
    descriptors_close_others(&service->socket, 1);
    setenv("DEBUGINFOD_CACHE_PATH", service->folder, true);
    set_default("DEBUGINFOD_MAXSIZE", MAXSIZE_DEFAULT);
    set_default("DEBUGINFOD_MAXTIME", MAXTIME_DEFAULT);
    if (parse_integer(getenv("DEBUGINFOD_MAXSIZE"), 0, INT64_MAX, &service->bytes_max) < 0)
        return explain(why, -EINVAL, "DEBUGINFOD_MAXSIZE is not a number of bytes");
    return confine_to_cache(service->folder, why);
}

/* Some releases of libdebuginfod call back only once a server has answered, so a download from a
 * silent one cannot be ended. Its partial file is among those that we have open. */
static void remove_partial_files(void)
{
    char path[32], target[PATH_MAX];
    for (int fd = 0; fd < DESCRIPTORS_MAX; fd++) {
        (void)snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
        const ssize_t size = readlink(path, target, sizeof target - 1);
        target[MAXIMUM(size, 0)] = '\0';
        if (fnmatch("/*/debuginfo.??????", target, 0) == 0)
            unlink(target);
    }
}

int main(int count, char **arguments)
{
    if (count != 3) {
        (void)fputs("pprofd: use the pprofd command\n", stderr);
        return EXIT_FAILURE;
    }
    struct service service = {(int)strtol(arguments[2], NULL, 10), .folder = arguments[1]};
    struct reason why = {""};
    pthread_t workers[WORKER_COUNT];
    size_t started = 0;
    for (int error = prepare(&service, &why); error == 0 && started < WORKER_COUNT;) {
        error = -pthread_create(&workers[started], NULL, work, &service);
        started += error == 0;
        if (started == 0)
            explain_errno(&why, error, "cannot start a thread");
    }
    send(service.socket, &why, sizeof why, MSG_NOSIGNAL);
    while (started > 0 && poll(&(struct pollfd){service.socket, POLLRDHUP, 0}, 1, -1) != 1)
        continue;
    /* A download that is ended by its callback leaves no partial file in the cache. */
    service.is_stopping = true;
    const struct timespec deadline = {clock_ns(CLOCK_MONOTONIC) / SECOND_NS + STOP_WAIT_SECONDS, 0};
    for (size_t i = 0; i < started; i++)
        pthread_clockjoin_np(workers[i], NULL, CLOCK_MONOTONIC, &deadline);
    remove_partial_files();
    _exit(started > 0 ? EXIT_SUCCESS : EXIT_FAILURE);
}
