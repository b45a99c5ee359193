#include "collector/embedded/waits_module.h"

#include "collector/embedded/backtrace.h"
#include "collector/embedded/exports.h"
#include "collector/pprofd.h"
#include "collector/sample/freeze.h"
#include "collector/sample/labels.h"
#include "collector/sample/threadcreate.h"

static void started(struct label_sets *sets)
{
    labels_attach(sets);
    freeze_allow();
}

static struct thread *find_self(void)
{
    return thread_find(gettid());
}

static void set_labels(struct thread *self, uint32_t set)
{
    atomic_store_explicit(&self->labels, set, memory_order_release);
}

static int freeze(pid_t tid, struct pprofd_registers *shown)
{
    struct registers registers;
    struct thread *thread;
    const int error = freeze_thread(tid, &registers, &thread);
    if (error < 0 || !shown)
        return error;
    shown->pc = registers.values[REGISTER_PC];
    shown->sp = registers.values[REGISTER_SP];
    shown->fp = registers.values[REGISTER_FP];
    for (size_t i = 0; i < COUNT_OF(shown->general); i++)
        shown->general[i] = i < REGISTER_COUNT && i != REGISTER_PC ? registers.values[i] : 0;
    return 0;
}

EXPORT const struct waits_module pprofd_waits_module = {
    .started = started,
    .find_self = find_self,
    .set_labels = set_labels,
    .thread_created = threadcreate_record,
    .freeze = freeze,
    .thaw = freeze_thaw,
    .backtrace = backtrace_take,
    .write_profile = exports_write,
};
