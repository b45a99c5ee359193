#include "collector/embedded/exports.h"

#include "collector/base/clock.h"
#include "collector/embedded/agent.h"
#include "collector/embedded/collector.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

enum {
    EXPORTS_MAX = 8,
    MILLISECONDS_MAX = 3600 * 1000,
    CHECK_INTERVAL_NS = 100 * MILLISECOND_NS, /* whether the profiler is still there */
};

#define NAMING_WAIT_NS (60 * SECOND_NS)

/* Each side adds bits to `state`. The second to let go of an export frees it. */
enum { TAKEN = 1, POSTED = 2, FINISHED = 4, LEFT = 8 };

static struct export
{
    _Atomic uint32_t state;
    _Atomic uint32_t finishes;
    struct profile_query query;
    struct profile_request *_Atomic request;
    struct buffer bytes;
    int error;
}
exports[EXPORTS_MAX];

#define FOR_EACH_EXPORT(each)                                                                      \
    for (struct export *each = exports; each < exports + EXPORTS_MAX; each++)

static void let_go(struct export *export, uint32_t bit)
{
    if (!(atomic_fetch_or(&export->state, bit) & (FINISHED | LEFT)))
        return;
    buffer_free(&export->bytes);
    export->state = 0;
}

static void finish(struct export *export, int error)
{
    export->request = NULL;
    export->error = error;
    counter_publish(&export->finishes, export->finishes + 1);
    let_go(export, FINISHED);
}

static bool is_waiting(const struct export *export)
{
    return (export->state & (POSTED | FINISHED)) == POSTED;
}

static int read_query(const char *name, unsigned milliseconds, struct profile_query *query)
{
    static const char *const names[PROFILE_KIND_COUNT] = {
        [PROFILE_CPU] = "profile",     [PROFILE_WALL] = "wall",
        [PROFILE_THREADS] = "threads", [PROFILE_THREADCREATE] = "threadcreate",
        [PROFILE_HEAP] = "heap",       [PROFILE_MUTEX] = "mutex",
        [PROFILE_BLOCK] = "block"};
    enum profile_kind kind = 0;
    while (strcmp(name, names[kind]) != 0)
        if (++kind == PROFILE_KIND_COUNT)
            return -ENOENT;
    if (milliseconds > MILLISECONDS_MAX ||
        (kind != PROFILE_CPU && (milliseconds > 0) != (kind == PROFILE_WALL)))
        return -EINVAL;
    *query = (struct profile_query){.kind = kind, .duration_ns = milliseconds * MILLISECOND_NS};
    if (kind == PROFILE_CPU && milliseconds == 0) {
        query->to_unix_ns = clock_ns(CLOCK_REALTIME);
        query->from_unix_ns = query->to_unix_ns - agent.settings.history_ns;
    }
    return 0;
}

static int post_and_wait(struct export *export)
{
    const uint32_t ticket = export->finishes + 1;
    const int64_t deadline_ns = monotonic_ns() + export->query.duration_ns + NAMING_WAIT_NS;
    export->state |= POSTED;
    collector_call(CALL_DRAIN, 0);
    while (!counter_await(&export->finishes, ticket, CHECK_INTERVAL_NS))
        if (agent.role != ROLE_LEADER || monotonic_ns() >= deadline_ns)
            return export->finishes == ticket  ? export->error
                   : agent.role != ROLE_LEADER ? -ECANCELED
                                               : -ETIMEDOUT;
    return export->error;
}

int exports_write(int fd, const char *name, unsigned milliseconds)
{
    struct profile_query query;
    int error = read_query(name, milliseconds, &query);
    if (error < 0 || agent.role != ROLE_LEADER)
        return error < 0 ? error : -ENOTSUP;
    FOR_EACH_EXPORT(export)
    {
        uint32_t free = 0;
        if (!atomic_compare_exchange_strong(&export->state, &free, TAKEN))
            continue;
        export->query = query;
        error = post_and_wait(export);
        if (error == 0)
            error = buffer_write(&export->bytes, fd);
        let_go(export, LEFT);
        return error;
    }
    return -EBUSY;
}

bool exports_are_due(void)
{
    FOR_EACH_EXPORT(export)
    {
        const struct profile_request *const request = export->request;
        if (is_waiting(export) && (!request || request->state == REQUEST_DONE))
            return true;
    }
    return false;
}

static int render(const struct web_module *module, const struct snapshot *snapshot,
                  struct buffer *bytes)
{
    CLEANUP(close_fd) const int fd = memfd_create("profile", MFD_CLOEXEC);
    const int error =
        fd < 0 ? -errno : module->write_profile(&agent.requests.service, snapshot, fd);
    if (error < 0)
        return error;
    const off_t size = lseek(fd, 0, SEEK_CUR);
    void *const room = buffer_extend(bytes, (size_t)size);
    return room && pread(fd, room, (size_t)size, 0) == size ? 0 : -ENOMEM;
}

static void advance(const struct web_module *module, struct export *export)
{
    const struct profile_service *const service = &agent.requests.service;
    struct profile_request *request = export->request;
    if (!request) {
        struct reason why;
        const int error = service->begin(service->context, &export->query, &request, &why);
        export->request = request;
        if (error < 0) {
            finish(export, error);
            return;
        }
    }
    CLEANUP(snapshot_free) struct snapshot snapshot = {0};
    const int error = service->take(service->context, request, &snapshot);
    if (error == -EAGAIN)
        return;
    const int result = error < 0 ? error : render(module, &snapshot, &export->bytes);
    service->end(service->context, request);
    finish(export, result);
}

void exports_serve(const struct web_module *module)
{
    FOR_EACH_EXPORT(export)
    if (is_waiting(export))
        advance(module, export);
}

void exports_reset(bool forked)
{
    FOR_EACH_EXPORT(export)
    if (forked && export->state != 0)
        *export = (struct export){0};
    else if (is_waiting(export))
        finish(export, -ECANCELED);
}
