#include "collector/gather/fast.h"

enum { INTERVAL_NS = 20 * MILLISECOND_NS };

void fast_classify(struct target *target, const struct target_thread *thread,
                   const struct record *record, struct sample *sample)
{
    sample->values[1] = 0;
    if (record->values[1] != 0) {
        sample->stream = CPU_STREAM_FAST;
        sample->values[0] = record->values[1];
        return;
    }
    const struct signaller *const event = signallers_find(target, EVENT_FAST, record->tid);
    const bool has_event = event && event->fd >= 0;
    if (event && sample->time_ns >= event->opened_ns &&
        (has_event || sample->time_ns < event->closed_ns))
        sample->stream = CPU_STREAM_SLOW;
    if (thread && !has_event && record->leaf == MARKER_NONE &&
        signallers_are_available(target, EVENT_FAST))
        signallers_open(target, EVENT_FAST, thread);
}

int64_t fast_tick(struct target *target)
{
    const int hz = target->gatherer->demand.fast_hz;
    const int64_t now_ns = target->gatherer->now_ns;
    signallers_tick(target, EVENT_FAST, hz > 0 ? SECOND_NS / hz : 0);
    return hz > 0 && now_ns >= target->signallers.uses[EVENT_FAST].refused_until_ns
               ? now_ns + INTERVAL_NS
               : NO_DEADLINE;
}
