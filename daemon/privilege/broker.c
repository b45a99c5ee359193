#include "daemon/privilege/broker.h"

#include "collector/base/access.h"
#include "daemon/privilege/files.h"
#include "daemon/privilege/message.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

#define SAMPLE_FIELDS_ALLOWED                                                                      \
    (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |                \
     PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD |               \
     PERF_SAMPLE_READ | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER)

enum { SIGNALLER_FD_LIMIT = 1 << 16 };

struct broker {
    const struct privilege_config *config;
    struct targets targets;
    void *ring; /* of the last request, or null */
    size_t ring_size;
    bool is_signaller[SIGNALLER_FD_LIMIT]; /* by descriptor */
    union {
        char bytes[MESSAGE_BYTES_MAX];
        struct stat status;
        struct reason why;
    } answer;
};

static int64_t or_errno(int64_t result)
{
    return result < 0 ? -errno : result;
}

/* Copies the request's attributes, if they are allowed for its thread. */
static int check_event(struct broker *broker, const struct message *request,
                       struct perf_event_attr *attributes)
{
    if (request->size != sizeof *attributes)
        return -EINVAL;
    memcpy(attributes, request->bytes, sizeof *attributes);
    attributes->size = sizeof *attributes;
    const pid_t tid = (pid_t)request->header.arguments[0];
    /* On the broker itself, only an event that holds a ring and records nothing. */
    const bool is_dummy =
        attributes->config == PERF_COUNT_SW_DUMMY && request->header.code == OPERATION_OPEN_EVENT;
    const int error = tid == 0 && is_dummy ? 0 : targets_check(&broker->targets, tid);
    if (error < 0)
        return error;
    return attributes->type != PERF_TYPE_SOFTWARE || attributes->sigtrap ||
                   attributes->sample_type & ~(uint64_t)SAMPLE_FIELDS_ALLOWED
               ? -EACCES
               : 0;
}

static int64_t open_event(struct broker *broker, const struct message *request)
{
    const int64_t *const arguments = request->header.arguments;
    struct perf_event_attr attributes;
    const int error = check_event(broker, request, &attributes);
    return error < 0
               ? error
               : or_errno(access_open_event(&attributes, (pid_t)arguments[0], (int)arguments[1]));
}

/* The kernel counts a ring as locked memory of the process that maps it first, and credits the one
 * that unmaps it last. So we map only what CAP_IPC_LOCK or the user's quota allows, and never use
 * up a limit of our own. */
static int64_t map_event(struct broker *broker, int fd, size_t size)
{
    setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){0, 0});
    void *const ring = access_map_event(fd, size);
    if (ring == MAP_FAILED)
        return -errno;
    broker->ring = ring;
    broker->ring_size = size;
    return 0;
}

static int64_t open_signaller(struct broker *broker, const struct message *request)
{
    const int number = (int)request->header.arguments[1];
    struct perf_event_attr attributes;
    const int error = number < SIGRTMIN ? -EPERM : check_event(broker, request, &attributes);
    if (error < 0)
        return error;
    CLEANUP(close_fd)
    int fd = access_open_signaller(&attributes, (pid_t)request->header.arguments[0], number);
    if (fd < 0 || fd >= SIGNALLER_FD_LIMIT)
        return fd < 0 ? -errno : -EMFILE;
    broker->is_signaller[fd] = true;
    return take_fd(&fd);
}

static int64_t use_signaller(struct broker *broker, int64_t operation, const int64_t *arguments)
{
    if (arguments[0] < 0 || arguments[0] >= SIGNALLER_FD_LIMIT ||
        !broker->is_signaller[arguments[0]])
        return -EBADF;
    const int fd = (int)arguments[0];
    if (operation == OPERATION_REFRESH_SIGNALLER)
        return or_errno(access_refresh_signaller(fd, (int)arguments[1]));
    broker->is_signaller[fd] = false;
    return or_errno(close(fd));
}

static int64_t send_signal(struct broker *broker, const int64_t *arguments)
{
    const pid_t pid = (pid_t)arguments[0];
    const int number = (int)arguments[2];
    const int error = targets_check(&broker->targets, pid);
    if (error < 0 || (number != 0 && number < SIGRTMIN))
        return error == -ESRCH ? error : -EPERM;
    return or_errno(access_signal(pid, (pid_t)arguments[1], number,
                                  (union sigval){.sival_ptr = pointer_to((uint64_t)arguments[3])}));
}

static int64_t read_file(struct broker *broker, int fd, const int64_t *arguments)
{
    const int error = files_check_proc(&broker->targets, fd);
    const size_t size = MINIMUM((size_t)arguments[0], sizeof broker->answer.bytes);
    return error < 0 ? error
                     : or_errno(access_read_file(fd, broker->answer.bytes, size, arguments[1]));
}

static int64_t list_processes(struct broker *broker, int fd, size_t size)
{
    struct stat proc, given;
    if (fstat(broker->targets.proc, &proc) < 0 || fstat(fd, &given) < 0 ||
        given.st_dev != proc.st_dev || given.st_ino != proc.st_ino)
        return -EACCES;
    return or_errno(
        getdents64(fd, broker->answer.bytes, MINIMUM(size, sizeof broker->answer.bytes)));
}

static int64_t read_memory(struct broker *broker, const int64_t *arguments)
{
    const pid_t pid = (pid_t)arguments[0];
    const int error = targets_check(&broker->targets, pid);
    if (error < 0)
        return error == -ESRCH ? error : -EPERM;
    const size_t size = MINIMUM((size_t)arguments[1], sizeof broker->answer.bytes);
    return or_errno(access_read_memory(pid, (uint64_t)arguments[2], broker->answer.bytes, size));
}

static int64_t run_step(struct broker *broker, size_t index)
{
    const struct privilege_config *const config = broker->config;
    broker->answer.why = (struct reason){""};
    return index < config->step_count ? config->steps[index](config->context, &broker->answer.why)
                                      : -EINVAL;
}

/* The request's bytes end with NUL. */
static void carry_out(struct broker *broker, const struct message *request, struct message *reply)
{
    const int64_t *const arguments = request->header.arguments;
    const int directory = request->fd >= 0 ? request->fd : AT_FDCWD;
    int64_t *const result = &reply->header.code;
    switch (request->header.code) {
    case OPERATION_OPEN:
        *result = files_open(&broker->targets, directory, request->bytes, (int)arguments[0]);
        reply->fd = (int)MAXIMUM(*result, -1);
        break;
    case OPERATION_STAT:
        *result = or_errno(access_stat(directory, request->bytes, &broker->answer.status,
                                       (int)arguments[0] & AT_SYMLINK_NOFOLLOW));
        reply->size = *result == 0 ? sizeof broker->answer.status : 0;
        break;
    case OPERATION_READ:
        *result = read_file(broker, request->fd, arguments);
        reply->size = (size_t)MAXIMUM(*result, 0);
        break;
    case OPERATION_LIST_PROCESSES:
        *result = list_processes(broker, request->fd, (size_t)arguments[0]);
        reply->size = (size_t)MAXIMUM(*result, 0);
        break;
    case OPERATION_READ_MEMORY:
        *result = read_memory(broker, arguments);
        reply->size = (size_t)MAXIMUM(*result, 0);
        break;
    case OPERATION_OPEN_EVENT:
        *result = open_event(broker, request);
        reply->fd = (int)MAXIMUM(*result, -1);
        break;
    case OPERATION_MAP_EVENT:
        *result = map_event(broker, request->fd, (size_t)arguments[0]);
        break;
    case OPERATION_OPEN_SIGNALLER:
        *result = open_signaller(broker, request);
        break;
    case OPERATION_REFRESH_SIGNALLER:
    case OPERATION_CLOSE_SIGNALLER:
        *result = use_signaller(broker, request->header.code, arguments);
        break;
    case OPERATION_SIGNAL:
        *result = send_signal(broker, arguments);
        break;
    case OPERATION_STEP:
        *result = run_step(broker, (size_t)arguments[0]);
        reply->size = sizeof broker->answer.why;
        break;
    default:
        *result = request->header.code == OPERATION_NONE ? 0 : -ENOSYS;
    }
}

static bool answer_one(struct broker *broker, int socket)
{
    char bytes[PATH_MAX + 1];
    struct message request = {.bytes = bytes, .size = PATH_MAX};
    struct message reply = {
        .header.code = message_receive(socket, &request), .bytes = &broker->answer, .fd = -1};
    if (reply.header.code == -EPIPE)
        return false;
    if (broker->ring)
        munmap(broker->ring, broker->ring_size);
    broker->ring = NULL;
    bytes[request.size] = '\0';
    if (reply.header.code == 0)
        carry_out(broker, &request, &reply);
    const int error = message_send(socket, &reply);
    access_close(&request.fd);
    access_close(&reply.fd);
    return error == 0;
}

void broker_serve(int socket, const struct privilege_config *config)
{
    static struct broker broker;
    broker.config = config;
    const int error = targets_open(&broker.targets, config->pid, config->with_descendants);
    if (message_send(socket, &(struct message){.header.code = error, .fd = -1}) < 0 || error < 0)
        return;
    while (answer_one(&broker, socket))
        continue;
}
