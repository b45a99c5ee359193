#include "collector/capture/preload/waits.h"

#include "collector/capture/preload/state.h"
#include "collector/embedded/waits_module.h"

#pragma GCC visibility push(default)
#include "collector/pprofd.h"
#pragma GCC visibility pop

#include <fcntl.h>

static const struct waits_module *_Atomic module;
static struct label_sets sets;

static THREAD_LOCAL struct {
    uint32_t labels;
    struct thread *slot; /* for a thread that is older than the profiler, or that no wrapper saw */
} own;

static struct thread *own_slot(const struct waits_module *waits)
{
    if (LIKELY(this_thread.slot))
        return this_thread.slot;
    if (!own.slot && profiled_freely())
        own.slot = waits->find_self();
    return own.slot;
}

static void carry(uint32_t labels)
{
    own.labels = labels;
    const struct waits_module *const waits = module;
    struct thread *const slot = waits ? own_slot(waits) : NULL;
    if (slot)
        waits->set_labels(slot, labels);
}

/* The caller has been given a slot of its own, or the one that it had was its parent's. */
static void change_slot(void)
{
    own.slot = NULL;
    carry(own.labels);
}

void waits_started(void)
{
    const struct waits_module *const waits = dlsym(library.agent_handle, WAITS_MODULE_SYMBOL);
    if (!waits)
        return;
    waits->started(&sets);
    /* Later than fork.c's handlers, so a child has its slot by then. */
    if (!module)
        pthread_atfork(NULL, NULL, change_slot);
    module = waits;
    change_slot();
}

void waits_thread_created(const void *caller)
{
    const struct waits_module *const waits = module;
    if (waits && profiled())
        waits->thread_created(own_slot(waits), caller);
}

int pprofd_label_set(const char *key, const char *value)
{
    uint32_t labels = own.labels;
    const int error = label_sets_change(&sets, &labels, key, value);
    carry(labels);
    return error;
}

pprofd_labels pprofd_labels_save(void)
{
    return own.labels;
}

int pprofd_labels_restore(pprofd_labels labels)
{
    if (labels != 0 && label_sets_text(&sets, labels) == sets.text)
        return -EINVAL;
    carry(labels);
    return 0;
}

static int check_caller(void)
{
    return !module || !profiled() ? -ENOTCONN : this_thread.confined ? -EPERM : 0;
}

int pprofd_freeze(int thread_id, struct pprofd_registers *registers)
{
    if (registers && registers->size < sizeof *registers)
        return -EINVAL;
    const int error = check_caller();
    return error < 0 ? error : module->freeze(thread_id, registers);
}

/* It must work after the profiler has stopped, too. */
int pprofd_thaw(int thread_id)
{
    return !module ? -ENOTCONN : this_thread.confined ? -EPERM : module->thaw(thread_id);
}

int pprofd_backtrace(int thread_id, void **addresses, int capacity)
{
    QUIETLY;
    const int error = addresses && capacity > 0 ? check_caller() : -EINVAL;
    return error < 0 ? error : module->backtrace(thread_id, addresses, capacity);
}

int pprofd_write_profile(int fd, const char *name, unsigned milliseconds)
{
    QUIETLY;
    const int error = name ? check_caller() : -EINVAL;
    if (error < 0)
        return error;
    const int flags = fcntl(fd, F_GETFL);
    if (flags < 0 || (flags & O_ACCMODE) == O_RDONLY)
        return -EBADF;
    return module->write_profile(fd, name, milliseconds);
}
