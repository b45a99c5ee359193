/* pprofd-push, which turns the news that it is given into profiles and sends them. It has one
 * thread, which never waits for a receiver. See protocol.h. */
#include "collector/base/explain.h"
#include "collector/base/lock.h"
#include "collector/base/own_memory.h"
#include "daemon/descriptors.h"
#include "daemon/privilege/powers.h"
#include "daemon/push/body.h"
#include "daemon/push/resource.h"
#include "daemon/push/sources.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/socket.h>

/* Reserved, and given to no account. It is not the gatherer's, which reads hostile files. */
enum { PUSHER_ID = 65530, READ_BYTES = 256 << 10, WAIT_MS_MAX = 60 * 1000 };

struct pusher {
    struct reporter reporter;
    struct settings settings;
    struct pairs resource;
    struct receiver receivers[PUSH_PROTOCOL_COUNT];
    struct sources sources;
    CURLM *multi;
    struct buffer input; /* the next orders, as far as they have come */
};

#define FOR_EACH_RECEIVER(each, pusher)                                                            \
    for (struct receiver *each = (pusher)->receivers;                                              \
         (each) < (pusher)->receivers + (pusher)->sources.receiver_count; (each)++)

static int open_receiver(struct pusher *pusher, enum push_protocol protocol, struct reason *why)
{
    return receiver_open(&pusher->receivers[pusher->sources.receiver_count++], protocol,
                         &pusher->settings, pusher->multi, &pusher->reporter, why);
}

static int open_parts(struct pusher *pusher, struct reason *why)
{
    const struct settings *const settings = &pusher->settings;
    pusher->multi = curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK ? curl_multi_init() : NULL;
    if (!pusher->multi || resource_read(&pusher->resource, settings, &pusher->reporter) < 0)
        return explain(why, -ENOMEM, "there is too little memory for pushing");
    pusher->sources = (struct sources){pusher->receivers, .resource = &pusher->resource,
                                       .interval_ns = settings->push_interval_ns};
    if (settings->push_otlp.url[0] && open_receiver(pusher, PUSH_OTLP, why) < 0)
        return -EINVAL;
    if (!settings->push_pyroscope.url[0])
        return 0;
    if (pusher->resource.count > PYROSCOPE_ATTRIBUTES_MAX)
        report_say(&pusher->reporter,
                   "warning: Pyroscope limits labels, so it gets none of OTEL_RESOURCE_ATTRIBUTES "
                   "from %.100s on",
                   pusher->resource.each[PYROSCOPE_ATTRIBUTES_MAX].key);
    return open_receiver(pusher, PUSH_PYROSCOPE, why);
}

/* Signals are for the process that started us, whose end closes the socket. */
static int prepare(struct pusher *pusher, struct reason *why)
{
    const int socket = pusher->reporter.socket;
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    descriptors_release_standard(STDERR_FILENO);
    descriptors_close_others(&socket, 1);
    own_memory_begin();
    if (recv(socket, &pusher->settings, sizeof pusher->settings, MSG_WAITALL) !=
        sizeof pusher->settings)
        return explain(why, -EPROTO, "use the pprofd command");
    if (open_parts(pusher, why) < 0)
        return -EINVAL;
    (void)!chdir("/");
    prctl(PR_SET_DUMPABLE, 0, 0, 0, 0); /* a core dump would hold the credentials */
    const int error = powers_are_held() ? powers_give_up(PUSHER_ID) : 0;
    return error < 0 ? explain_errno(why, error, "cannot give up root's powers") : 0;
}

static void obey_whole_orders(struct pusher *pusher)
{
    struct buffer *const input = &pusher->input;
    size_t done = 0;
    for (struct push_order order; input->size - done >= sizeof order;) {
        const char *const next = (const char *)input->data + done;
        memcpy(&order, next, sizeof order);
        if (input->size - done - sizeof order < order.size)
            break;
        sources_obey(&pusher->sources, &order, next + sizeof order);
        done += sizeof order + order.size;
    }
    if (done == input->size)
        buffer_free(input);
    else if (done > 0)
        buffer_remove(input, 0, done);
}

/* False at their end. */
static bool read_orders(struct pusher *pusher)
{
    static char bytes[READ_BYTES];
    const ssize_t size = recv(pusher->reporter.socket, bytes, sizeof bytes, MSG_DONTWAIT);
    if (size <= 0)
        return size < 0 && errno == EAGAIN;
    if (buffer_append(&pusher->input, bytes, (size_t)size) < 0)
        _exit(EXIT_FAILURE);
    obey_whole_orders(pusher);
    return true;
}

/* Returns when there is more to do, unless a socket is ready first. */
static int64_t advance(struct pusher *pusher)
{
    int count;
    curl_multi_perform(pusher->multi, &count);
    for (const CURLMsg *message; (message = curl_multi_info_read(pusher->multi, &count));)
        if (message->msg == CURLMSG_DONE)
            receiver_conclude(message->easy_handle, message->data.result);
    int64_t due_ns = sources_advance(&pusher->sources);
    FOR_EACH_RECEIVER (receiver, pusher) {
        const int64_t own_due_ns = receiver_advance(receiver);
        due_ns = MINIMUM(due_ns, own_due_ns);
    }
    report_changes(&pusher->reporter);
    return due_ns;
}

static void await(const struct pusher *pusher, int64_t due_ns, int fd)
{
    const int64_t wait_ms = MAXIMUM(due_ns - monotonic_ns(), 0) / MILLISECOND_NS + 1;
    struct curl_waitfd input = {fd, CURL_WAIT_POLLIN, 0};
    curl_multi_wait(pusher->multi, &input, 1, (int)MINIMUM(wait_ms, WAIT_MS_MAX), NULL);
}

static void finish(struct pusher *pusher)
{
    const int64_t deadline_ns = monotonic_ns() + PUSH_FINISH_NS;
    /* With no descriptor at all, libcurl would not wait. */
    CLEANUP(close_fd) const int silent = eventfd(0, EFD_CLOEXEC);
    sources_end(&pusher->sources);
    FOR_EACH_RECEIVER (receiver, pusher)
        receiver_begin_finishing(receiver);
    for (;;) {
        const int64_t due_ns = advance(pusher);
        bool has_finished = true;
        FOR_EACH_RECEIVER (receiver, pusher)
            has_finished &= receiver_has_finished(receiver, deadline_ns);
        if (has_finished || monotonic_ns() >= deadline_ns)
            break;
        await(pusher, MINIMUM(due_ns, deadline_ns), silent);
    }
    FOR_EACH_RECEIVER (receiver, pusher)
        receiver_close(receiver);
}

int main(int count, char **arguments)
{
    static struct pusher pusher;
    if (count != 3) {
        (void)fputs("pprofd: use the pprofd command\n", stderr);
        return EXIT_FAILURE;
    }
    struct reporter *const reporter = &pusher.reporter;
    struct reason why;
    reporter->socket = (int)strtol(arguments[2], NULL, 10);
    if (prepare(&pusher, &why) < 0) {
        reporter->report.state = PUSHER_FAILED;
        report_say(reporter, "%s", why.text);
        return EXIT_FAILURE;
    }
    reporter->report.state = PUSHER_RUNNING;
    while (read_orders(&pusher))
        await(&pusher, advance(&pusher), reporter->socket);
    finish(&pusher);
    reporter->report.state = PUSHER_FINISHED;
    report_changes(reporter);
    _exit(EXIT_SUCCESS); /* libcurl's own end could wait for a name to be resolved */
}
