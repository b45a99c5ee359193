#include "daemon/privilege/client.h"

#include "daemon/privilege/bounded.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>

/* The calls have no context, as system calls have none. */
static int broker_socket = -1;
static pthread_mutex_t socket_lock = PTHREAD_MUTEX_INITIALIZER;

static int64_t call_locked(const struct message *request, struct message *reply)
{
    int error = message_send(broker_socket, request);
    if (error == 0)
        error = message_receive(broker_socket, reply);
    return error == -EPIPE ? -EPERM : error < 0 ? error : reply->header.code;
}

int64_t client_call(const struct message *request, struct message *reply)
{
    pthread_mutex_lock(&socket_lock);
    const int64_t result = call_locked(request, reply);
    pthread_mutex_unlock(&socket_lock);
    return result;
}

static int64_t with_errno(int64_t result)
{
    if (result < 0)
        errno = (int)-result;
    return MAXIMUM(result, -1);
}

static int call_for_fd(const struct message *request)
{
    struct message reply = {0};
    const int64_t result = client_call(request, &reply);
    return (int)with_errno(result < 0 ? result : reply.fd);
}

/* Whether a path in /proc is that of a process which has ended. Keeps errno. */
static bool is_of_no_process(const char *path)
{
    char *end;
    const int error = errno;
    const long pid = strtol(path, &end, 10);
    const bool is_gone = pid > 0 && *end == '/' && kill((pid_t)pid, 0) < 0 && errno == ESRCH;
    errno = error;
    return is_gone;
}

/* With hidepid, another user's process seems not to be there. */
static bool may_be_refusal(const char *path)
{
    return errno == EACCES || errno == EPERM || (errno == ENOENT && !is_of_no_process(path));
}

static struct message path_request(enum operation operation, int directory, const char *path,
                                   int flags)
{
    return (struct message){
        {operation, {flags}}, (void *)path, strlen(path), MAXIMUM(directory, -1)};
}

static int open_file(int directory, const char *path, int flags)
{
    /* Anyone may open the kernel's symbols, but then reads zeros for their addresses. */
    const bool needs_powers = strcmp(path, "kallsyms") == 0;
    const int fd = needs_powers ? -1 : bounded_open(directory, path, flags);
    if (!needs_powers && (fd >= 0 || !may_be_refusal(path)))
        return fd;
    const struct message request = path_request(OPERATION_OPEN, directory, path, flags);
    return call_for_fd(&request);
}

static int stat_file(int directory, const char *path, struct stat *status, int flags)
{
    const int result = bounded_stat(directory, path, status, flags);
    if (result == 0 || !may_be_refusal(path))
        return result;
    const struct message request = path_request(OPERATION_STAT, directory, path, flags);
    return (int)with_errno(
        client_call(&request, &(struct message){.bytes = status, .size = sizeof *status}));
}

static ssize_t read_file(int fd, void *bytes, size_t size, off_t offset)
{
    const struct message request = {{OPERATION_READ, {(int64_t)size, offset}}, .fd = fd};
    const int64_t got = client_call(&request, &(struct message){.bytes = bytes, .size = size});
    return got < 0 && got != -ETIMEDOUT ? bounded_read(fd, bytes, size, offset) : with_errno(got);
}

static ssize_t list_processes(int fd, void *entries, size_t size)
{
    const struct message request = {{OPERATION_LIST_PROCESSES, {(int64_t)size}}, .fd = fd};
    const int64_t got = client_call(&request, &(struct message){.bytes = entries, .size = size});
    return got < 0 ? getdents64(fd, entries, size) : got;
}

static ssize_t read_memory(pid_t pid, uint64_t address, void *bytes, size_t size)
{
    if (pid == getpid() || pid == gettid())
        return process_vm_readv(pid, &(struct iovec){bytes, size}, 1,
                                &(struct iovec){pointer_to(address), size}, 1, 0);
    size_t done = 0;
    int64_t got = MESSAGE_BYTES_MAX;
    while (done < size && got == MESSAGE_BYTES_MAX) {
        const struct message request = {
            {OPERATION_READ_MEMORY, {pid, (int64_t)(size - done), (int64_t)(address + done)}},
            .fd = -1};
        got = client_call(&request,
                          &(struct message){.bytes = (char *)bytes + done, .size = size - done});
        done += (size_t)MAXIMUM(got, 0);
    }
    return with_errno(done == 0 && got < 0 ? got : (int64_t)done);
}

static int open_event(const struct perf_event_attr *attributes, pid_t tid, int cpu)
{
    return call_for_fd(&(struct message){
        {OPERATION_OPEN_EVENT, {tid, cpu}}, (void *)attributes, sizeof *attributes, -1});
}

/* A ring that the broker has mapped costs us no locked memory. If it could not, we may yet. */
static void *map_event(int fd, size_t size)
{
    pthread_mutex_lock(&socket_lock);
    call_locked(&(struct message){{OPERATION_MAP_EVENT, {(int64_t)size}}, .fd = fd},
                &(struct message){0});
    void *const ring = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    const int error = errno;
    call_locked(&(struct message){.header.code = OPERATION_NONE, .fd = -1}, &(struct message){0});
    pthread_mutex_unlock(&socket_lock);
    errno = error;
    return ring;
}

static int open_signaller(const struct perf_event_attr *attributes, pid_t tid, int number)
{
    const struct message request = {
        {OPERATION_OPEN_SIGNALLER, {tid, number}}, (void *)attributes, sizeof *attributes, -1};
    return (int)with_errno(client_call(&request, &(struct message){0}));
}

static int refresh_signaller(int signaller, int count)
{
    const struct message request = {{OPERATION_REFRESH_SIGNALLER, {signaller, count}}, .fd = -1};
    return (int)with_errno(client_call(&request, &(struct message){0}));
}

static void close_signaller(int signaller)
{
    client_call(&(struct message){{OPERATION_CLOSE_SIGNALLER, {signaller}}, .fd = -1},
                &(struct message){0});
}

static int send_signal(pid_t pid, pid_t tid, int number, union sigval value)
{
    const struct message request = {
        {OPERATION_SIGNAL, {pid, tid, number, (intptr_t)value.sival_ptr}}, .fd = -1};
    return (int)with_errno(client_call(&request, &(struct message){0}));
}

void client_open(int socket)
{
    static const struct access_calls calls = {.open = open_file,
                                              .stat = stat_file,
                                              .read = read_file,
                                              .read_file = bounded_read,
                                              .close = bounded_close,
                                              .remove_pages = bounded_remove_pages,
                                              .list_processes = list_processes,
                                              .read_memory = read_memory,
                                              .open_event = open_event,
                                              .map_event = map_event,
                                              .open_signaller = open_signaller,
                                              .refresh_signaller = refresh_signaller,
                                              .close_signaller = close_signaller,
                                              .signal = send_signal};
    broker_socket = socket;
    access_redirect(&calls);
}
