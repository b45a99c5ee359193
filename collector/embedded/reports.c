#include "collector/embedded/reports.h"

#include "collector/base/raw_syscall.h"
#include "collector/embedded/agent.h"
#include "collector/embedded/collector.h"
#include "collector/sample/capture.h"

#include <dlfcn.h>
#include <sys/prctl.h>

enum {
    SPARES = 16,
    /* Reports come in bursts that would fill the rings between the collector's rounds. */
    REPORTS_PER_WAKE = 256,
};

const void *heap_wrappers, *lock_wrappers;

/* Lent, for one capture, to threads that have no slot. With no ring, they use the shared ones. */
static struct spare {
    struct thread thread;
    struct capture_space space;
} spares[SPARES];

static _Atomic bool spares_used; /* so that most forked children need not touch them */
static _Atomic uint32_t report_count;

/* Here, since the collector must never wait for the loader's lock. */
__attribute__((constructor)) static void find_wrappers(void)
{
    heap_wrappers = dlsym(RTLD_DEFAULT, HEAP_WRAPPERS_SYMBOL);
    lock_wrappers = dlsym(RTLD_DEFAULT, LOCK_WRAPPERS_SYMBOL);
    (void)dlerror();
}

/* A thread with no slot may have inherited its creator's filter. */
static bool may_call_kernel(const struct reporter *reporter)
{
    return !reporter->confined && (reporter->slot || !registry.any_confined);
}

static bool capture(struct thread *thread, const struct reporter *reporter,
                    const struct report *report)
{
    struct record *const record = capture_begin(thread, report->kind);
    if (!record)
        return false;
    record->values[0] = report->values[0];
    record->values[1] = report->values[1];
    record->key = report->key;
    const bool queued = capture_caller(thread, reporter->return_address);
    /* Until the collector has learned a cold stack's rules, each capture of it is a large copy. */
    const bool wake = !queued || record->end == WALK_MISS ||
                      atomic_fetch_add(&report_count, 1) % REPORTS_PER_WAKE == 0;
    if (wake && may_call_kernel(reporter))
        collector_call(CALL_DRAIN, 0);
    return queued;
}

static bool capture_with_spare(struct spare *spare, const struct reporter *reporter,
                               const struct report *report)
{
    struct thread *const thread = &spare->thread;
    char name[THREAD_NAME_MAX] = "";
    thread->space = &spare->space;
    thread->confined = !may_call_kernel(reporter);
    if (!thread->confined) {
        thread->tid = (pid_t)RAW_SYSCALL(SYS_gettid);
        RAW_SYSCALL(SYS_prctl, PR_GET_NAME, name);
    }
    thread_set_name(thread, name);
    return capture(thread, reporter, report);
}

bool reports_capture(const struct reporter *reporter, const struct report *report)
{
    if (reporter->slot)
        return capture(reporter->slot, reporter, report);
    spares_used = true;
    for (struct spare *spare = spares; spare < spares + SPARES; spare++) {
        if (!lock_try(&spare->thread.lock))
            continue;
        const bool queued = capture_with_spare(spare, reporter, report);
        lock_release_tried(&spare->thread.lock);
        return queued;
    }
    return false;
}

void reports_after_fork(void)
{
    if (!spares_used)
        return;
    for (size_t i = 0; i < SPARES; i++)
        if (spares[i].thread.lock.state != LOCK_FREE) {
            spares[i].thread.capturing = false;
            lock_release_tried(&spares[i].thread.lock);
        }
}

void reports_add_marker(struct collection *collection, enum profile_kind kind, enum marker marker,
                        struct weight weight)
{
    const frame_t frame = frame_marker(marker);
    if (weight.count != 0 || weight.amount != 0)
        collection->sink.add(&(struct sample){.kind = kind,
                                              .pid = collection->pid,
                                              .time_ns = collection->now_ns,
                                              .values = {weight.count, weight.amount},
                                              .frames = &frame,
                                              .frame_count = 1});
}

EXPORT const struct reports_module pprofd_reports_module = {
    .connect = heap_connect,
    .may_call_kernel = may_call_kernel,
    .allocation = heap_report,
    .wait = locks_report,
};
