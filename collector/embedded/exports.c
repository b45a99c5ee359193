#include "collector/embedded/exports.h"

#include "collector/base/clock.h"
#include "collector/embedded/agent.h"
#include "collector/embedded/collector.h"
#include "collector/store/export_query.h"

#include <errno.h>

enum { CHECK_INTERVAL_NS = 100 * MILLISECOND_NS }; /* whether the profiler is still there */

#define NAMING_WAIT_NS (60 * SECOND_NS)

/* The bits of a slot's `state`. The caller sets TAKEN, POSTED and LEFT, and the web thread
 * FINISHED. Whichever of the last two is set second frees the slot. */
enum { TAKEN = 1, POSTED = 2, FINISHED = 4, LEFT = 8 };

#define FOR_EACH_EXPORT(each, exports)                                                             \
    for (struct export_slot *each = (exports)->slots; each < (exports)->slots + EXPORTS_MAX; each++)

static void release(struct export_slot *slot, uint32_t bit)
{
    if (!(atomic_fetch_or(&slot->state, bit) & (FINISHED | LEFT)))
        return;
    buffer_free(&slot->bytes);
    slot->state = 0;
}

static void finish(struct export_slot *slot, int error)
{
    slot->request = NULL;
    slot->error = error;
    counter_publish(&slot->finishes, slot->finishes + 1);
    release(slot, FINISHED);
}

static bool is_waiting(const struct export_slot *slot)
{
    return (slot->state & (POSTED | FINISHED)) == POSTED;
}

static int post_and_wait(struct exports *exports, struct export_slot *slot)
{
    struct agent *const agent = exports->agent;
    const uint32_t ticket = slot->finishes + 1;
    const int64_t deadline_ns = monotonic_ns() + slot->query.duration_ns + NAMING_WAIT_NS;
    slot->state |= POSTED;
    collector_call(agent, CALL_DRAIN, 0);
    while (!counter_await(&slot->finishes, ticket, CHECK_INTERVAL_NS))
        if (agent->role != ROLE_LEADER || monotonic_ns() >= deadline_ns)
            return slot->finishes == ticket     ? slot->error
                   : agent->role != ROLE_LEADER ? -ECANCELED
                                                : -ETIMEDOUT;
    return slot->error;
}

int exports_write(struct exports *exports, int fd, const char *name, unsigned milliseconds)
{
    struct profile_query query;
    int error = export_query_read(name, milliseconds, exports->agent->settings.history_ns, &query);
    if (error < 0 || exports->agent->role != ROLE_LEADER)
        return error < 0 ? error : -ENOTSUP;
    FOR_EACH_EXPORT (slot, exports) {
        uint32_t free = 0;
        if (!atomic_compare_exchange_strong(&slot->state, &free, TAKEN))
            continue;
        slot->query = query;
        error = post_and_wait(exports, slot);
        if (error == 0)
            error = buffer_write(&slot->bytes, fd);
        release(slot, LEFT);
        return error;
    }
    return -EBUSY;
}

bool exports_are_due(struct exports *exports)
{
    FOR_EACH_EXPORT (slot, exports) {
        const struct profile_request *const request = slot->request;
        if (is_waiting(slot) && (!request || request->state == REQUEST_DONE))
            return true;
    }
    return false;
}

static void advance(struct exports *exports, const struct web_module *module,
                    struct export_slot *slot)
{
    const struct profile_service *const service = &exports->agent->requests.service;
    struct profile_request *request = slot->request;
    if (!request) {
        struct reason why;
        const int error = service->begin(service->context, &slot->query, &request, &why);
        slot->request = request;
        if (error < 0) {
            finish(slot, error);
            return;
        }
    }
    CLEANUP(snapshot_free) struct snapshot snapshot = {0};
    const int error = service->take(service->context, request, &snapshot);
    if (error == -EAGAIN)
        return;
    const int result = error < 0 ? error : export_render(module, service, &snapshot, &slot->bytes);
    service->end(service->context, request);
    finish(slot, result);
}

void exports_serve(struct exports *exports, const struct web_module *module)
{
    FOR_EACH_EXPORT (slot, exports)
        if (is_waiting(slot))
            advance(exports, module, slot);
}

void exports_reset(struct exports *exports, bool forked)
{
    FOR_EACH_EXPORT (slot, exports)
        if (forked && slot->state != 0)
            *slot = (struct export_slot){0};
        else if (is_waiting(slot))
            finish(slot, -ECANCELED);
}
