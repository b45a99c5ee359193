#include "collector/capture/supervised/export.h"

#include "collector/base/buffer.h"
#include "collector/channel/doorbell.h"

#include <errno.h>
#include <string.h>

enum {
    FIRST_RING_INTERVAL_NS = MILLISECOND_NS,
    LAST_RING_INTERVAL_NS = 256 * MILLISECOND_NS,
    /* A gatherer that is running visits every process more often than this. */
    ABSENCE_NS = 2 * SECOND_NS,
};

#define LATENESS_NS (60 * SECOND_NS)

struct caller {
    struct shared_channel *shared;
    const uint32_t *doorbell;
    size_t index;
    pid_t pid;
    int64_t deadline_ns;
};

static int64_t ask(const struct caller *caller, uint64_t offset)
{
    struct channel *const channel = &caller->shared->channel;
    struct export_call *const call = &channel->export_calls[caller->index];
    call->offset = offset;
    const uint32_t ticket = ++call->asked;
    channel->exports_posted = true;
    uint32_t heartbeat = channel->heartbeat;
    int64_t seen_ns = monotonic_ns();
    for (int64_t interval_ns = FIRST_RING_INTERVAL_NS;;
         interval_ns = MINIMUM(2 * interval_ns, (int64_t)LAST_RING_INTERVAL_NS)) {
        doorbell_ring(caller->doorbell);
        if (counter_await(&call->answered, ticket, interval_ns))
            return call->result;
        const int64_t now_ns = monotonic_ns();
        if (heartbeat != channel->heartbeat || doorbell_is_attended(caller->doorbell))
            seen_ns = now_ns;
        heartbeat = channel->heartbeat;
        /* A signal handler may have forked. */
        if (now_ns - seen_ns > ABSENCE_NS || getpid() != caller->pid)
            return -ECANCELED;
        if (now_ns >= caller->deadline_ns)
            return -ETIMEDOUT;
    }
}

static int fetch(const struct caller *caller, struct buffer *profile)
{
    for (;;) {
        const int64_t size = ask(caller, profile->size);
        if (size < 0)
            return (int)size;
        if (buffer_append(profile, caller->shared->export_pieces[caller->index],
                          MINIMUM((size_t)size - profile->size, (size_t)EXPORT_PIECE_BYTES)) < 0)
            return -ENOMEM;
        if (profile->size == (size_t)size)
            return 0;
    }
}

int export_write(struct channel *channel, const uint32_t *doorbell, int fd, const char *name,
                 unsigned milliseconds)
{
    if (strlen(name) >= EXPORT_NAME_MAX)
        return -ENOENT;
    size_t index = 0;
    while (!lock_try(&channel->export_calls[index].lock))
        if (++index == EXPORTS_MAX)
            return -EBUSY;
    struct export_call *const call = &channel->export_calls[index];
    memcpy(call->name, name, strlen(name) + 1);
    call->milliseconds = milliseconds;
    /* In this order, so that a stop at this very moment is seen one way or the other. */
    call->cut_short = false;
    if (channel->stopped)
        call->cut_short = true;
    const struct caller caller = {(struct shared_channel *)channel, doorbell, index, getpid(),
                                  monotonic_ns() + milliseconds * MILLISECOND_NS + LATENESS_NS};
    CLEANUP(buffer_free) struct buffer profile = {0};
    int error = fetch(&caller, &profile);
    if (error == 0)
        error = buffer_write(&profile, fd);
    lock_release_tried(&call->lock);
    return error;
}

void export_cut_short(struct channel *channel, const uint32_t *doorbell)
{
    for (size_t i = 0; i < EXPORTS_MAX; i++)
        channel->export_calls[i].cut_short = true;
    channel->exports_posted = true;
    doorbell_ring(doorbell);
}
