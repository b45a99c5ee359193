#include "collector/capture/reports.h"

#include "collector/base/raw_syscall.h"
#include "collector/capture/agent_module.h"
#include "collector/capture/capture.h"

#include <sys/prctl.h>

enum {
    SPARES = BY_WORD_SIZE(16, 4),
    /* Reports come in bursts that would fill the rings between the gatherer's rounds. */
    REPORTS_PER_WAKE = 256,
};

/* Defined where libpprofd-heap.so and libpprofd-locks.so are preloaded too. */
EXPORT __attribute__((weak)) void pprofd_private_heap_wrappers(void);
EXPORT __attribute__((weak)) void pprofd_private_lock_wrappers(void);

/* Lent, for one capture, to threads that have no slot. With no ring, they use the shared ones. */
static struct spare {
    struct thread_slot slot;
    struct thread thread;
    struct capture_space space;
} spares[SPARES] LARGE_VARIABLE;

static _Atomic bool spares_used; /* so that most forked children need not touch them */
static _Atomic uint32_t report_count;

static bool capture(struct thread *thread, const struct reporter *reporter,
                    const struct report *report)
{
    struct record *const record = capture_begin(thread, (uint8_t)report->kind);
    if (!record)
        return false;
    record->values[0] = report->values[0];
    record->values[1] = report->values[1];
    record->key = report->key;
    const bool queued = capture_caller(thread, reporter->return_address);
    /* Until the gatherer has learned a cold stack's rules, each capture of it is a large copy. */
    const bool wake = !queued || record->end == WALK_MISS ||
                      atomic_fetch_add(&report_count, 1) % REPORTS_PER_WAKE == 0;
    if (wake && reporter_may_call_kernel(reporter))
        reporter->registry->agent->call(CALL_DRAIN, 0);
    return queued;
}

static bool capture_with_spare(struct spare *spare, const struct reporter *reporter,
                               const struct report *report)
{
    struct thread *const thread = &spare->thread;
    char name[THREAD_NAME_MAX] = "";
    thread->registry = reporter->registry;
    thread->slot = &spare->slot;
    thread->ring = (struct ring){.positions = &spare->slot.ring};
    thread->space = &spare->space;
    thread->number = NO_SLOT;
    thread->confined = !reporter_may_call_kernel(reporter);
    if (!thread->confined) {
        spare->slot.tid = (pid_t)RAW_SYSCALL(SYS_gettid);
        RAW_SYSCALL(SYS_prctl, PR_GET_NAME, name);
    }
    slot_set_name(&spare->slot, name);
    return capture(thread, reporter, report);
}

bool reports_capture(const struct reporter *reporter, const struct report *report)
{
    if (reporter->thread)
        return capture(reporter->thread, reporter, report);
    spares_used = true;
    for (struct spare *spare = spares; spare < spares + SPARES; spare++) {
        if (!lock_try(&spare->slot.lock))
            continue;
        const bool queued = capture_with_spare(spare, reporter, report);
        lock_release_tried(&spare->slot.lock);
        return queued;
    }
    return false;
}

void reports_wait(const struct registry *registry, const struct reporter *reporter,
                  enum profile_kind kind, struct weight weight, uint32_t waiters)
{
    struct channel *const channel = registry_channel(registry);
    const struct report report = {
        kind, {weight.count, MINIMUM(weight.amount, VALUE_MAX - 1)}, waiters};
    if (channel && (!reporter || !reports_capture(reporter, &report)))
        shared_weight_add(&channel->lost[kind], weight);
}

void reports_thread_created(const struct registry *registry, struct thread *self,
                            const void *caller)
{
    struct channel *const channel = registry_channel(registry);
    if (!channel)
        return;
    struct record *const record = self ? capture_begin(self, PROFILE_THREADCREATE) : NULL;
    if (!record) {
        channel->unsampled[PROFILE_THREADCREATE].count++;
        return;
    }
    record->values[0] = 1;
    record->labels = 0;
    if (!capture_caller(self, caller))
        channel->lost[PROFILE_THREADCREATE].count++;
}

void reports_publish(struct channel *channel)
{
    channel->heap.wrappers = (uintptr_t)pprofd_private_heap_wrappers;
    channel->wraps_locks = pprofd_private_lock_wrappers != NULL;
}

void reports_after_fork(void)
{
    if (!spares_used)
        return;
    for (size_t i = 0; i < SPARES; i++)
        if (spares[i].slot.lock.state != LOCK_FREE) {
            spares[i].thread.capturing = false;
            lock_release_tried(&spares[i].slot.lock);
        }
}
