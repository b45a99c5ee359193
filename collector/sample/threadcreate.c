#include "collector/sample/threadcreate.h"

#include "collector/sample/capture.h"

/* Starts by a thread with no slot, and starts whose record found no room. */
static _Atomic int64_t unsampled, lost;

void threadcreate_record(struct thread *self, const void *caller)
{
    struct record *const record = self ? capture_begin(self, PROFILE_THREADCREATE) : NULL;
    if (!record) {
        unsampled++;
        return;
    }
    record->values[0] = 1;
    record->labels = 0;
    if (!capture_caller(self, caller))
        lost++;
}

static void emit(struct collection *collection, enum marker marker, int64_t count)
{
    const frame_t frame = frame_marker(marker);
    if (count > 0)
        collection->sink.add(&(struct sample){.kind = PROFILE_THREADCREATE,
                                              .pid = collection->pid,
                                              .time_ns = collection->now_ns,
                                              .values = {count},
                                              .frames = &frame,
                                              .frame_count = 1});
}

static void flush(struct collection *collection, const struct flush *request)
{
    (void)request;
    emit(collection, MARKER_UNSAMPLED, atomic_exchange(&unsampled, 0));
    emit(collection, MARKER_LOST, atomic_exchange(&lost, 0));
}

static void reset(bool forked)
{
    (void)forked;
    unsampled = lost = 0;
}

const struct source threadcreate_source = {
    .kinds = 1U << PROFILE_THREADCREATE, .flush = flush, .reset = reset};
