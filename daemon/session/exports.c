#include "daemon/session/exports.h"

#include "collector/store/export_query.h"

#include <errno.h>
#include <string.h>
#include <sys/eventfd.h>

static void answer(struct export_call *call, uint32_t ticket, int64_t result)
{
    call->result = result;
    counter_publish(&call->answered, ticket);
}

static int read_query(const struct exports *exports, const struct export_call *call,
                      struct profile_query *query)
{
    char name[EXPORT_NAME_MAX + 1] = "";
    memcpy(name, call->name, EXPORT_NAME_MAX);
    /* An embedded leader's history begins when it takes over. */
    const int64_t since_ns = exports->remotes->leader_since_ns;
    const int64_t led_ns = since_ns != 0 ? monotonic_ns() - since_ns : INT64_MAX;
    return export_query_read(name, call->milliseconds,
                             MINIMUM(exports->requests->settings->history_ns, led_ns), query);
}

static void refuse_calls(const struct exports *exports, struct channel *channel)
{
    for (size_t i = 0; i < EXPORTS_MAX; i++) {
        struct export_call *const call = &channel->export_calls[i];
        const uint32_t ticket = call->asked;
        if (ticket == call->answered)
            continue;
        struct profile_query query;
        const int error = read_query(exports, call, &query);
        answer(call, ticket, error < 0 ? error : -ENOTSUP);
    }
}

static void drop_job(struct exports *exports, struct export_job *job)
{
    const struct profile_service *const service = &exports->requests->service;
    if (job->request)
        service->end(service->context, job->request);
    buffer_free(&job->bytes);
    *job = (struct export_job){.ticket = job->ticket};
}

static void fail(struct exports *exports, struct shared_channel *shared, size_t index, int error)
{
    drop_job(exports, &exports->jobs[index]);
    answer(&shared->channel.export_calls[index], exports->jobs[index].ticket, error);
}

static void send_piece(struct exports *exports, struct shared_channel *shared, size_t index,
                       uint64_t offset)
{
    struct export_job *const job = &exports->jobs[index];
    if (job->stage != EXPORT_READY || offset >= job->bytes.size) {
        fail(exports, shared, index, -ECANCELED);
        return;
    }
    const size_t left = job->bytes.size - offset;
    memcpy(shared->export_pieces[index], (const char *)job->bytes.data + offset,
           MINIMUM(left, (size_t)EXPORT_PIECE_BYTES));
    answer(&shared->channel.export_calls[index], job->ticket, (int64_t)job->bytes.size);
    if (left <= EXPORT_PIECE_BYTES)
        drop_job(exports, job);
}

static void begin_job(struct exports *exports, struct shared_channel *shared, size_t index)
{
    const struct profile_service *const service = &exports->requests->service;
    struct export_job *const job = &exports->jobs[index];
    struct profile_query query;
    struct reason why;
    drop_job(exports, job);
    job->stage = EXPORT_GATHERING;
    int error = read_query(exports, &shared->channel.export_calls[index], &query);
    if (error == 0)
        error = service->begin(service->context, &query, &job->request, &why);
    if (error < 0)
        fail(exports, shared, index, error);
}

static void take_call(struct exports *exports, struct shared_channel *shared, size_t index)
{
    const struct export_call *const call = &shared->channel.export_calls[index];
    struct export_job *const job = &exports->jobs[index];
    const uint32_t ticket = call->asked;
    if (ticket != job->ticket && ticket != call->answered) {
        const uint64_t offset = call->offset;
        job->ticket = ticket;
        if (offset == 0)
            begin_job(exports, shared, index);
        else
            send_piece(exports, shared, index, offset);
    }
    if (job->request && job->request->state == REQUEST_OPEN && call->cut_short) {
        lock_take(exports->requests->lock);
        request_cut_short(job->request, "the profiler was stopped", monotonic_ns());
        lock_release(exports->requests->lock);
        eventfd_write(exports->requests->wake_fd, 1);
    }
}

static void *name_profile(void *context)
{
    struct exports *const exports = context;
    exports->naming.error = export_render(exports->web, &exports->requests->service,
                                          &exports->naming.snapshot, &exports->naming.bytes);
    exports->naming.is_done = true;
    eventfd_write(exports->requests->wake_fd, 1);
    return NULL;
}

static void start_naming(struct exports *exports, struct shared_channel *shared, size_t index)
{
    const struct profile_service *const service = &exports->requests->service;
    struct export_job *const job = &exports->jobs[index];
    exports->naming.index = index;
    exports->naming.is_done = false;
    int error = service->take(service->context, job->request, &exports->naming.snapshot);
    if (error == 0)
        error = -pthread_create(&exports->naming.thread, NULL, name_profile, exports);
    if (error < 0) {
        snapshot_free(&exports->naming.snapshot);
        fail(exports, shared, index, error);
        return;
    }
    exports->naming.is_running = true;
    job->stage = EXPORT_NAMING;
}

static void finish_naming(struct exports *exports, struct shared_channel *shared)
{
    const size_t index = exports->naming.index;
    struct export_job *const job = &exports->jobs[index];
    pthread_join(exports->naming.thread, NULL);
    exports->naming.is_running = false;
    snapshot_free(&exports->naming.snapshot);
    const bool is_wanted = shared && job->stage == EXPORT_NAMING;
    if (is_wanted && exports->naming.error < 0) {
        fail(exports, shared, index, exports->naming.error);
    } else if (is_wanted) {
        drop_job(exports, job);
        job->stage = EXPORT_READY;
        job->bytes = exports->naming.bytes;
        exports->naming.bytes = (struct buffer){0};
        send_piece(exports, shared, index, 0);
    }
    buffer_free(&exports->naming.bytes);
}

/* Returns the leader's channel, if it has one. The jobs of an earlier program are dropped. */
static struct shared_channel *follow_leader(struct exports *exports)
{
    const struct remote *const leader = exports->remotes->leader;
    const int64_t began_ns = leader ? leader->image.began_ns : 0;
    if (leader != exports->caller || began_ns != exports->caller_began_ns)
        for (size_t i = 0; i < EXPORTS_MAX; i++) {
            drop_job(exports, &exports->jobs[i]);
            exports->jobs[i].ticket = 0;
        }
    exports->caller = leader;
    exports->caller_began_ns = began_ns;
    return leader ? leader->image.shared : NULL;
}

void exports_serve(struct exports *exports)
{
    struct shared_channel *const shared = follow_leader(exports);
    FOR_EACH_REMOTE (remote, &exports->remotes->gatherer->targets) {
        struct channel *const channel = remote->target.channel;
        if (!channel || !channel->exports_posted)
            continue;
        channel->exports_posted = false;
        if (remote != exports->caller)
            refuse_calls(exports, channel);
        else
            for (size_t i = 0; i < EXPORTS_MAX; i++)
                take_call(exports, shared, i);
    }
    if (exports->naming.is_running && exports->naming.is_done)
        finish_naming(exports, shared);
    /* They take turns. */
    for (size_t i = 1, last = exports->naming.index;
         shared && i <= EXPORTS_MAX && !exports->naming.is_running; i++) {
        const size_t index = (last + i) % EXPORTS_MAX;
        const struct export_job *const job = &exports->jobs[index];
        if (job->stage == EXPORT_GATHERING && job->request->state == REQUEST_DONE)
            start_naming(exports, shared, index);
    }
}
